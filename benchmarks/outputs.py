"""Compare a SPLADE or a ColBERT model with sentence-transformers, and measure a long text's memory.

python benchmarks/outputs.py PASSAGES MODEL [--task sparse] [--texts N]

Each runtime runs on one thread, in a process of its own, and is timed by its CPU time. The memory
is what the process gains when it first embeds a text at the model's length limit.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from harness import argument_parser, full_text, resident_mb

from galvan import Engine, EngineSettings, ExportOptions
from galvan.indexing.readers import read_documents
from galvan_export.cache import find_bundle


def run_galvan(bundle: Path, runtime: str, texts: list[str]):
    with Engine(settings=EngineSettings(runtime=runtime, workers=1, cache_mb=0)) as engine:
        model = engine.load(bundle)
        before = resident_mb()
        model.embed([" ".join(texts)])
        growth = resident_mb() - before
        start = time.process_time()
        documents = model.embed(texts).vectors
        seconds = time.process_time() - start
        queries = model.embed([text[:60] for text in texts], input_type="query").vectors
    if model.manifest.task == "multi":
        return np.concatenate(documents + queries), seconds, growth
    rows = np.zeros((2 * len(texts), model.manifest.dimensions), np.float32)
    for row, vector in zip(rows, documents + queries, strict=True):
        row[vector.indices] = vector.values
    return rows, seconds, growth


def run_original(model: str, task: str, texts: list[str]):
    import torch
    from sentence_transformers import MultiVectorEncoder, SparseEncoder

    torch.set_num_threads(1)
    original = (SparseEncoder if task == "sparse" else MultiVectorEncoder)(model, device="cpu")
    original.encode_document(texts[:1])
    start = time.process_time()
    documents = original.encode_document(texts, batch_size=1)  # Padding would slow it.
    seconds = time.process_time() - start
    queries = original.encode_query([text[:60] for text in texts])
    if task == "sparse":
        return torch.cat([documents.to_dense(), queries.to_dense()]).numpy(), seconds
    return torch.cat(documents + queries).numpy(), seconds


def main(args) -> None:
    texts = [full_text(document) for document in islice(read_documents(args.passages), args.texts)]
    exact = find_bundle(args.model, ExportOptions(task=args.task))
    expected, original_seconds = run_original(args.model, exact.manifest.task, texts)
    for precision in args.precisions:
        bundle = find_bundle(args.model, ExportOptions(task=args.task, precision=precision))
        for runtime in ("native", "onnx"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                result = process.submit(run_galvan, bundle.path, runtime, texts)
                rows, seconds, growth = result.result()
            lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(expected, axis=1)
            cosines = (rows * expected).sum(axis=1) / lengths
            print(
                f"{precision}, {runtime}: {original_seconds / seconds:.2f} times as fast, largest "
                f"difference {np.abs(rows - expected).max():.1e}, cosine {cosines.mean():.4f}, "
                f"{growth:.0f} MB for {bundle.manifest.max_length} tokens",
                flush=True,
            )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("passages", type=Path, metavar="PASSAGES", help="a file of documents")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--task", choices=["sparse"], help="read a masked language model as SPLADE")
    parser.add_argument("--texts", type=int, default=6)
    parser.add_argument("--precisions", nargs="+", default=["float32", "int8"])
    main(parser.parse_args())
