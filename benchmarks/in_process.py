"""Measure throughput without a server, beside sentence-transformers and fastembed.

python benchmarks/in_process.py PASSAGES [--embedder MODEL] [--onnx FOLDER]

MODEL must have BERT's shape, mean pooling and no prompts, as the all-* models do. Every library
keeps its defaults, and is given all of a round's texts at once. Galvan's rate of arithmetic is also
compared with what NumPy reaches on the same cores.

--onnx adds fastembed, which needs an ONNX export of the same model: a folder with model.onnx and
the tokenizer's files. fastembed truncates at the smallest length in tokenizer_config.json, so set
that to the model's own limit.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np
from sentence_transformers import SentenceTransformer
from threadpoolctl import threadpool_limits
from traffic import TextPool, rotated, speed_parser

from galvan import Engine, EngineSettings

TEXTS_PER_ROUND = {"passages": 128, "sentences": 1024}


def load_fastembed(folder: str, dimensions: int):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf="local/model")
    TextEmbedding.add_custom_model(
        "local", PoolingType.MEAN, True, source, dimensions, "model.onnx"
    )
    model = TextEmbedding("local", specific_model_path=folder)
    return lambda texts: np.array(list(model.embed(texts)))


def numpy_flop_rate(cores: int, size: int = 1024, repeats: int = 30) -> float:
    """Return NumPy's FLOP/s on large float32 matrices, with one product running on each core."""

    def multiply(_core: int) -> None:
        matrix = np.ones((size, size), np.float32)
        product = np.empty_like(matrix)
        for _ in range(repeats):
            np.matmul(matrix, matrix, out=product)

    with threadpool_limits(1), ThreadPoolExecutor(cores) as threads:
        start = time.perf_counter()
        list(threads.map(multiply, range(cores)))
        seconds = time.perf_counter() - start
    return cores * repeats * 2 * size**3 / seconds


def encoder_flops(model: SentenceTransformer, texts: list[str]) -> int:
    """Count the FLOPs of each layer's six products with weights and two products in attention."""
    encoded = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length)
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    config = model[0].auto_model.config
    width = config.hidden_size
    weights = 4 * width**2 + 2 * width * config.intermediate_size
    multiply_adds = lengths * weights + 2 * width * lengths**2
    return 2 * config.num_hidden_layers * int(multiply_adds.sum())


def compare(libraries: dict, rounds: list[list[str]], reference, cores: int) -> None:
    rates = {name: [] for name in libraries}
    numpy_flop_rates = []
    galvan_flop_rates = []
    for round_number, texts in enumerate(rounds):
        numpy_flop_rates.append(numpy_flop_rate(cores))
        seconds = {}
        for name, embed in rotated(libraries, round_number):
            start = time.perf_counter()
            embed(texts)
            seconds[name] = time.perf_counter() - start
            rates[name].append(len(texts) / seconds[name])
        galvan_flop_rates.append(encoder_flops(reference, texts) / seconds["Galvan"])

    for name in libraries:
        print(f"  {name}: {median(rates[name]):.1f} texts a second")
    share = np.median(np.divide(galvan_flop_rates, numpy_flop_rates))
    galvan_gflops = median(galvan_flop_rates) / 1e9
    numpy_gflops = median(numpy_flop_rates) / 1e9
    print(
        f"  Galvan reaches {galvan_gflops:.0f} of NumPy's {numpy_gflops:.0f} GFLOP/s: {share:.0%}"
    )


def main(args) -> None:
    pool = TextPool(args)
    reference = SentenceTransformer(args.embedder, device="cpu")
    with Engine(args.embedder, settings=EngineSettings(device="cpu")) as engine:
        embedder = engine.embedder()
        libraries = {
            "Galvan": lambda texts: embedder.embed(texts).vectors,
            "sentence-transformers": partial(reference.encode, normalize_embeddings=True),
        }
        if args.onnx:
            libraries["fastembed"] = load_fastembed(args.onnx, embedder.dimensions)

        # This warms the libraries up, and shows that they do the same work.
        sample = pool.take(passages=4, sentences=4)
        for embed in libraries.values():
            np.testing.assert_allclose(embed(sample), libraries["Galvan"](sample), atol=1e-4)

        for kind, full_count in TEXTS_PER_ROUND.items():
            print(kind)
            count = max(1, full_count // args.fewer)
            rounds = [pool.take(**{kind: count}) for _ in range(args.rounds)]
            compare(libraries, rounds, reference, engine.workers.count)


if __name__ == "__main__":
    parser = speed_parser(__doc__)
    parser.add_argument("--onnx", metavar="FOLDER", help="an ONNX export, for fastembed")
    parser.add_argument("--fewer", type=int, default=1, help="divide each round's texts by this")
    main(parser.parse_args())
