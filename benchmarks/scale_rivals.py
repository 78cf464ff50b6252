"""Run the dense searches of scale.py in Chroma and LanceDB, in process, with default indexes.

pip install chromadb lancedb    # Use a separate environment.
python benchmarks/scale_rivals.py CORPUS.jsonl SIZE
"""

import tempfile
import time
from functools import partial

import chromadb
import lancedb
import pyarrow as pa
from harness import argument_parser
from workload import DIMENSIONS, FILTERS, K, Workload, measure, report


def load_chroma(workload: Workload, folder: str) -> dict:
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection(
        "scale", metadata={"hnsw:space": "cosine"}, embedding_function=None
    )
    for rows, vectors, texts in workload.batches():
        ids = [str(row) for row in rows]
        metadata = [{"bucket": int(workload.buckets[row])} for row in rows]
        collection.add(ids, vectors, metadata, texts)

    def search(query: int, share: float | None):
        where = None
        if share:
            low, high = workload.bucket_range(query, share)
            where = {"$and": [{"bucket": {"$gte": low}}, {"bucket": {"$lt": high}}]}
        result = collection.query(workload.query_vectors[[query]], n_results=K, where=where)
        return result["ids"][0]

    return {"Chroma": search}


def load_lancedb(workload: Workload, folder: str) -> dict:
    batches = []
    for rows, vectors, texts in workload.batches():
        columns = {
            "id": list(rows),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
            "text": texts,
            "bucket": workload.buckets[rows.start : rows.stop],
        }
        batches.append(pa.table(columns))
    table = lancedb.connect(folder).create_table("scale", pa.concat_tables(batches))
    table.create_index(metric="cosine")
    table.create_scalar_index("bucket")

    def search(query: int, share: float | None, refine_factor: int | None = None):
        request = table.search(workload.query_vectors[query]).distance_type("cosine").limit(K)
        if share:
            low, high = workload.bucket_range(query, share)
            request = request.where(f"bucket >= {low} AND bucket < {high}")
        if refine_factor:
            request = request.refine_factor(refine_factor)
        return request.to_arrow()["id"].to_pylist()

    return {"LanceDB": search, "LanceDB, refine_factor 20": partial(search, refine_factor=20)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("size", type=int)
    args = parser.parse_args()
    workload = Workload(args.corpus, args.size)
    neighbours = workload.true_neighbours(workload.all_vectors())
    print(f"chromadb {chromadb.__version__}, lancedb {lancedb.__version__}")
    for rival, load in [("Chroma", load_chroma), ("LanceDB", load_lancedb)]:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            searches = load(workload, folder)
            print(f"{rival}: loaded and indexed in {time.perf_counter() - start:.0f} s")
            for label, search in searches.items():
                for name, share in FILTERS.items():
                    milliseconds, recall = measure(partial(search, share=share), neighbours[name])
                    report(f"{label}, filter {name}", milliseconds, recall)


if __name__ == "__main__":
    main()
