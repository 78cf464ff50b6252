"""The dense searches of scale.py in Chroma and LanceDB, in process, with their default indexes.

pip install chromadb lancedb    # in an environment of their own
python benchmarks/scale_rivals.py CORPUS.jsonl SIZE
"""

import sys
import tempfile
import time

import chromadb
import lancedb
import numpy as np
import pyarrow as pa
from workload import DIMENSIONS, SHARES, Workload, measure, report


def chroma(work: Workload, folder: str):
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection(
        "scale", metadata={"hnsw:space": "cosine"}, embedding_function=None
    )
    for rows, vectors, texts in work.batches():
        metadata = [{"bucket": int(work.buckets[row])} for row in rows]
        collection.add(list(map(str, rows)), vectors, metadata, texts)

    def search(query: int, share: float | None):
        low, high = work.bounds(query, share or 1)
        where = share and {"$and": [{"bucket": {"$gte": low}}, {"bucket": {"$lt": high}}]}
        return collection.query(work.query_vectors[[query]], n_results=10, where=where)["ids"][0]

    return {"Chroma": search}


def lance(work: Workload, folder: str):
    batches = [
        pa.table(
            {
                "id": list(rows),
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
                "text": texts,
                "bucket": work.buckets[rows.start : rows.stop],
            }
        )
        for rows, vectors, texts in work.batches()
    ]
    table = lancedb.connect(folder).create_table("scale", pa.concat_tables(batches))
    table.create_index(metric="cosine")
    table.create_scalar_index("bucket")

    def search(query: int, share: float | None, refine: int | None = None):
        low, high = work.bounds(query, share or 1)
        asked = table.search(work.query_vectors[query]).distance_type("cosine").limit(10)
        asked = asked.where(f"bucket >= {low} AND bucket < {high}") if share else asked
        return (asked.refine_factor(refine) if refine else asked).to_arrow()["id"].to_pylist()

    return {"LanceDB": search, "LanceDB, refine_factor 20": lambda q, share: search(q, share, 20)}


def main(corpus: str, size: str) -> None:
    work = Workload(corpus, int(size))
    truths = work.truths(np.concatenate([vectors for _, vectors, _ in work.batches()]))
    print(f"chromadb {chromadb.__version__}, lancedb {lancedb.__version__}")
    for load in (chroma, lance):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            searches = load(work, folder)
            print(f"{load.__name__}: loaded and indexed in {time.perf_counter() - start:.0f} s")
            for rival, search in searches.items():
                for name, share in SHARES.items():
                    figures = measure(lambda q, f=search, s=share: f(q, s), truths[name])
                    report(f"{rival}, filter {name}", *figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
