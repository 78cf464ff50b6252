"""Measure what indexing costs beyond embedding, and how it scales with the number of rows.

python benchmarks/indexing.py CORPUS.jsonl

sentence-transformers with FAISS is timed for comparison. Each figure is the wall time of a whole
process, so export the default embedder before you run this.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import argument_parser, full_text

from galvan import defaults
from galvan.indexing.readers import read_documents

EMBED_SCRIPT = """
import json, sys, galvan
with galvan.Engine(sys.argv[1]) as engine:
    engine.embedder().embed(json.load(open(sys.argv[2])))
"""
RIVAL_SCRIPT = """
import json, sys, faiss, sentence_transformers
model = sentence_transformers.SentenceTransformer(sys.argv[1])
vectors = model.encode(json.load(open(sys.argv[2])))
index = faiss.IndexFlatIP(vectors.shape[1])
index.add(vectors)
faiss.write_index(index, sys.argv[2] + ".faiss")
"""
READ_SCRIPT = """
import sys, pathlib, harness
from galvan.indexing.readers import SeenIds, Source
with SeenIds() as seen:
    count = sum(1 for _ in Source(pathlib.Path(sys.argv[1])).read(seen))
print(f"reading {count:,} rows: peak {harness.resident_mb(peak=True):.0f} MB", file=sys.stderr)
"""


def time_python(label: str, *arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
    seconds = time.perf_counter() - start
    print(f"{label:44}{seconds:8.1f} s", flush=True)
    return seconds


def time_indexing(label: str, collection: str, file: Path, data: Path) -> float:
    arguments = ["-m", "galvan", "index", collection, file, "--no-chunking", "--data", data]
    return time_python(f"galvan index, {label}", *arguments)


def write_short_rows(path: Path, count: int, words: list[str]) -> None:
    rng = random.Random(count)
    with path.open("w") as file:
        for number in range(count):
            text = " ".join(rng.choices(words, k=8))
            row = {"id": number, "text": text, "year": 2000 + number % 25}
            file.write(json.dumps(row) + "\n")


def measure_overhead(corpus: Path, texts: list[str], scratch: Path) -> None:
    texts_file = scratch / "texts.json"
    texts_file.write_text(json.dumps(texts))
    arguments = [defaults.EMBEDDER, texts_file]
    embedding = time_python("embedding alone", "-c", EMBED_SCRIPT, *arguments)
    first_run = time_indexing("first run", "corpus", corpus, scratch)
    second_run = time_indexing("second run", "corpus", corpus, scratch)
    print(f"indexing over embedding {first_run / embedding:.2f}")
    print(f"the second run takes {second_run / first_run:.1%} of the first")
    rival = time_python("sentence-transformers and FAISS", "-c", RIVAL_SCRIPT, *arguments)
    print(f"sentence-transformers over Galvan {rival / first_run:.2f}")


def measure_scaling(words: list[str], scratch: Path) -> None:
    rows = scratch / "rows.jsonl"
    seconds = []
    for count in (2000, 20_000):
        write_short_rows(rows, count, words)
        seconds.append(time_indexing(f"{count:,} short rows", str(count), rows, scratch))
    print(f"ten times the rows take {seconds[1] / seconds[0]:.1f} times as long", flush=True)
    for count in (100_000, 1_000_000):
        write_short_rows(rows, count, words)
        time_python("reading", "-c", READ_SCRIPT, rows)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus.resolve()
    texts = [full_text(document) for document in read_documents(corpus)]
    words = " ".join(texts[:200]).split()
    with tempfile.TemporaryDirectory() as scratch:
        measure_overhead(corpus, texts, Path(scratch))
        measure_scaling(words, Path(scratch))


if __name__ == "__main__":
    main()
