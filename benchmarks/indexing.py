"""What indexing costs beyond embedding, beside sentence-transformers with FAISS, and how it scales.

python benchmarks/indexing.py CORPUS.jsonl

Each figure is the wall time of a whole process, with the default embedder already cached.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from galvan import defaults
from galvan.data.documents import with_title
from galvan.data.readers import Source

EMBED = """
import json, sys, galvan
with galvan.Engine(sys.argv[1]) as engine:
    engine.embedder().embed(json.load(open(sys.argv[2])))
"""
RIVAL = """
import json, sys, faiss, sentence_transformers
model = sentence_transformers.SentenceTransformer(sys.argv[1])
vectors = model.encode(json.load(open(sys.argv[2])))
index = faiss.IndexFlatIP(vectors.shape[1])
index.add(vectors)
faiss.write_index(index, sys.argv[2] + ".faiss")
"""
READ = """
import sys, pathlib, harness
from galvan.data.readers import SeenIds, Source
with SeenIds() as seen:
    count = sum(1 for _ in Source(pathlib.Path(sys.argv[1])).read(seen))
print(f"reading {count:,} rows: peak {harness.resident_mb(peak=True):.0f} MB", file=sys.stderr)
"""


def timed(name: str, *arguments: object) -> float:
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
    seconds = time.perf_counter() - start
    print(f"{name:44}{seconds:8.1f} s", flush=True)
    return seconds


def write_rows(path: Path, count: int, words: list[str]) -> Path:
    chance = random.Random(count)
    with path.open("w") as file:
        for n in range(count):
            row = {"id": n, "text": " ".join(chance.choices(words, k=8)), "year": 2000 + n % 25}
            file.write(json.dumps(row) + "\n")
    return path


def main(corpus: Path, scratch: Path) -> None:
    def index(label: str, name: str, file: Path) -> float:
        return timed(label, "-m", "galvan", "index", name, file, "--no-chunking", "--data", scratch)

    texts = [with_title(row.document.title, row.document.text) for row in Source(corpus).read()]
    (scratch / "texts.json").write_text(json.dumps(texts))
    alone = timed("embedding alone", "-c", EMBED, defaults.EMBEDDER, scratch / "texts.json")
    first, second = (
        index(f"galvan index, {run} run", "corpus", corpus) for run in ("first", "second")
    )
    print(
        f"indexing over embedding {first / alone:.2f}; second run {second / first:.1%} of the first"
    )
    rival = timed(
        "sentence-transformers and FAISS", "-c", RIVAL, defaults.EMBEDDER, scratch / "texts.json"
    )
    print(f"sentence-transformers over Galvan {rival / first:.2f}")
    words = " ".join(texts[:200]).split()
    few, many = (
        index(
            f"galvan index, {count:,} short rows",
            str(count),
            write_rows(scratch / "rows.jsonl", count, words),
        )
        for count in (2000, 20_000)
    )
    print(f"ten times the rows: {many / few:.1f} times the time", flush=True)
    for count in (100_000, 1_000_000):
        timed("reading", "-c", READ, write_rows(scratch / "rows.jsonl", count, words))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
