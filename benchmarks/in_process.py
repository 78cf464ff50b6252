"""Texts a second with no server, beside sentence-transformers and fastembed, and the cores' limit.

python benchmarks/in_process.py PASSAGES [--embedder MODEL] [--onnx FOLDER]

MODEL is one of BERT's shape with mean pooling and no prompts, as the all-* models are.
--onnx adds fastembed, which needs an ONNX export of the same model: a folder with model.onnx and
the tokenizer's files. It cuts texts at the least length in tokenizer_config.json, so make that the
model's own. Every library has its own defaults, and is given all of a round's texts.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
from sentence_transformers import SentenceTransformer
from threadpoolctl import threadpool_limits
from traffic import Supply, arguments, in_turn

from galvan import Engine, EngineSettings

ROUNDS = {"passages": 128, "sentences": 1024}


def fastembed(folder: str, dimensions: int):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf="local/model")
    TextEmbedding.add_custom_model(
        "local", PoolingType.MEAN, True, source, dimensions, "model.onnx"
    )
    model = TextEmbedding("local", specific_model_path=folder)
    return lambda texts: np.array(list(model.embed(texts)))


def product_rate(cores: int, size: int = 1024, repeats: int = 30) -> float:
    """Operations a second of NumPy's BLAS on large float32 matrices, one product a core."""

    def multiply(_) -> None:
        square, out = np.ones((size, size), "f"), np.empty((size, size), "f")
        for _ in range(repeats):
            np.matmul(square, square, out=out)

    with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
        began = time.perf_counter()
        list(pool.map(multiply, range(cores)))
        return cores * repeats * 2 * size**3 / (time.perf_counter() - began)


def operations(config, lengths: list[int]) -> int:
    """In an encoder's matrix products: the six with weights, and attention's two."""
    width, tokens = config.hidden_size, np.array(lengths)
    weights = 4 * width**2 + 2 * width * config.intermediate_size
    return 2 * config.num_hidden_layers * int((tokens * (weights + 2 * width * tokens)).sum())


def main(args) -> None:
    supply, original = Supply(args), SentenceTransformer(args.embedder, device="cpu")
    with Engine(args.embedder, settings=EngineSettings(device="cpu")) as engine:
        embedder = engine.embedder()
        libraries = {"Galvan": lambda texts: embedder.embed(texts).vectors}
        libraries["sentence-transformers"] = lambda t: original.encode(t, normalize_embeddings=True)
        if args.onnx:
            libraries["fastembed"] = fastembed(args.onnx, embedder.dimensions)
        sample = supply.draw(passages=4, sentences=4)
        for embed in libraries.values():  # warms them up, and shows that they do the same work
            np.testing.assert_allclose(embed(sample), libraries["Galvan"](sample), atol=1e-4)
        for kind, count in ROUNDS.items():
            rates, limits, reached = {name: [] for name in libraries}, [], []
            for round_ in range(args.rounds):
                texts = supply.draw(**{kind: max(1, count // args.fewer)})
                limits.append(product_rate(engine.workers.count))
                for name, embed in in_turn(libraries, round_):
                    began = time.perf_counter()
                    embed(texts)
                    rates[name].append(len(texts) / (time.perf_counter() - began))
                lengths = list(map(len, embedder.tokenizer.encode(texts)))
                work = operations(original[0].auto_model.config, lengths) / len(texts)
                reached.append(work * rates["Galvan"][-1])
            print(kind, *(f"{name} {median(one):.1f}" for name, one in rates.items()), sep=", ")
            share = median(a / b for a, b in zip(reached, limits, strict=True))
            print(
                f"  {median(reached) / 1e9:.0f} of {median(limits) / 1e9:.0f} GFLOP/s: {share:.0%}"
            )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--onnx", help="for fastembed")
    parser.add_argument("--fewer", type=int, default=1, help="divides a round, for a large model")
    main(parser.parse_args())
