"""Search times, recall and memory of a large collection, in process.

python benchmarks/scale.py CORPUS.jsonl SIZE SCRATCH

Each stage is a process of its own, so that its memory is its own. The collection stays in SCRATCH,
and a second run does not load it again.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import faiss
import numpy as np
from harness import resident_mb
from workload import DIMENSIONS, SHARES, Workload, measure, report

from galvan import Database, Document, Engine


def load(work: Workload, folder: Path) -> None:
    with Engine() as engine, Database(folder, engine) as database:
        collection, start = database.create("scale", dimensions=DIMENSIONS), time.perf_counter()
        for rows, vectors, texts in work.batches():
            collection.upsert(
                Document(
                    id=str(row),
                    text=text,
                    vector=vector,
                    metadata={"bucket": int(work.buckets[row])},
                )
                for row, vector, text in zip(rows, vectors, texts, strict=True)
            )
        collection.state.wait_for_index()
    seconds = time.perf_counter() - start
    print(f"loaded and indexed in {seconds:.0f} s; peak {resident_mb(peak=True):.0f} MB")


def exact(work: Workload, _: Path) -> dict:
    vectors = np.concatenate([vectors for _, vectors, _ in work.batches()])
    index = faiss.IndexFlatIP(DIMENSIONS)
    index.add(vectors)
    faiss.omp_set_num_threads(1)
    report(
        "exact scan (FAISS, float32)", *measure(lambda q: index.search(work.query_vectors[[q]], 10))
    )
    return work.truths(vectors)


def search(work: Workload, folder: Path, truths: dict) -> float:
    def ids(query: int, share: float | None, text: str | None = None) -> list[str]:
        low, high = work.bounds(query, share or 1)
        filter_ = share and {"bucket": {"$gte": low, "$lt": high}}
        hits = collection.search(text, vector=work.query_vectors[query], filter=filter_)
        return [hit.id for hit in hits]

    start = time.perf_counter()
    with Engine() as engine, Database(folder, engine) as database:
        collection = database.collection("scale")
        report("reopening", 1000 * (time.perf_counter() - start))
        dense = {
            name: measure(lambda q, s=s: ids(q, s), truths[name]) for name, s in SHARES.items()
        }
        for name, share in SHARES.items():
            report(f"dense, filter {name}", *dense[name])
            report(
                f"hybrid, filter {name}",
                *measure(lambda q, s=share: ids(q, s, work.query_texts[q])),
            )
        print(f"peak while open and searching: {resident_mb(peak=True):.0f} MB")
    return dense["none"][1]


def bare(work: Workload, folder: Path, truths: dict, recall: float) -> None:
    """The same index file in FAISS alone, with the fewest lists that reach the same recall."""
    start = time.perf_counter()
    index = faiss.read_index(str(folder / "scale.faiss"))
    report("bare FAISS: reading the snapshot", 1000 * (time.perf_counter() - start))
    faiss.omp_set_num_threads(1)
    own, index.nprobe = index.nprobe, 1
    while True:  # passage rows count from 1
        figures = measure(
            lambda q: index.search(work.query_vectors[[q]], 10)[1][0] - 1, truths["none"]
        )
        if figures[1] >= recall or index.nprobe >= own:
            return report(
                f"bare FAISS: {index.nprobe} of {index.nlist} lists (ours {own})", *figures
            )
        index.nprobe = min(own, index.nprobe + 1 + index.nprobe // 8)


def main(corpus: str, size: str, scratch: str) -> None:
    work, folder = Workload(corpus, int(size)), Path(scratch, size)
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        if not folder.exists():
            pool.submit(load, work, folder).result()
        truths = pool.submit(exact, work, folder).result()
        recall = pool.submit(search, work, folder, truths).result()
        pool.submit(bare, work, folder, truths, recall).result()


if __name__ == "__main__":
    main(*sys.argv[1:])
