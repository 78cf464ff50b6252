"""Compares the words that Galvan reads from documents with an independent extractor's.

    python -m benchmarks.documents FOLDER... [--only FORMAT] [--worst 5] [--cache FOLDER]

`pdftotext` (Poppler) reads PDF, and `pandoc` 3.8.3 or later reads the rest. A word is a run of
letters and digits, in any case, and each occurrence counts. "Found" is the share of the extractor's
words that Galvan has, and "confirmed" is the share of Galvan's words that the extractor has.
"""

import argparse
import hashlib
import re
import subprocess
import time
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from galvan.data.format_table import format_by_name
from galvan.errors import InvalidInputError
from galvan.indexing.readers import Found, Source

PANDOC_FORMATS = {
    "md": "gfm",
    "mdx": "gfm",
    "rst": "rst",
    "ipynb": "ipynb",
    "html": "html",
    "epub": "epub",
    "docx": "docx",
    "pptx": "pptx",
}
WORD = re.compile(r"[^\W_]+")
PANDOC_FILLERS = re.compile(r"^Slide \d+$|\[Graphic: [^\]]*\]", re.MULTILINE)
"""Pandoc writes these for a slide with no title, and for a chart. They are not in the file."""
SHOWN_WORDS = 12
EXTRACTOR_SECONDS = 120


@dataclass
class Comparison:
    path: Path
    seconds: float
    ours: Counter
    theirs: Counter

    def differences(self):
        return (self.ours - self.theirs).total() + (self.theirs - self.ours).total()


def words(text):
    return Counter(WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def extractor_command(path, format_name):
    if format_name == "pdf":
        return ["pdftotext", str(path), "-"]
    # In the sandbox, pandoc reads no file that a document includes, and neither does Galvan.
    options = ["--sandbox", "--to=plain", "--wrap=none"]
    return ["pandoc", f"--from={PANDOC_FORMATS[format_name]}", *options, str(path)]


def extracted_text(path, format_name, cache):
    """Return None if the extractor cannot read the file."""
    command = extractor_command(path.resolve(), format_name)
    key = hashlib.sha256(str(command).encode() + path.read_bytes()).hexdigest()
    if cache and (cache / key).exists():
        return (cache / key).read_text()
    try:
        result = subprocess.run(command, capture_output=True, check=True, timeout=EXTRACTOR_SECONDS)
    except subprocess.SubprocessError:
        return None
    text = result.stdout.decode(errors="replace")
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / key).write_text(text)
    return text


def read(path):
    """Return the text, and the processor seconds that reading took. A rejected file has no text."""
    start = time.process_time()
    (item,) = Source(path, on_note=lambda _: None).read()
    seconds = time.process_time() - start
    return (item.document.text if isinstance(item, Found) else ""), seconds


def compare(paths, format_name, cache):
    for path in paths:
        reference = extracted_text(path, format_name, cache)
        if reference is None:
            print(f"Left out, since the extractor fails: {path}")
            continue
        if format_name == "pptx":
            reference = PANDOC_FILLERS.sub("", reference)
        try:
            if path == paths[0]:
                read(path)  # This imports the format's library, which is not to be timed.
            text, seconds = read(path)
        except InvalidInputError as error:
            print(f"Rejected: {error}")
            text, seconds = "", 0
        yield Comparison(path, seconds, words(text), words(reference))


def table_row(format_name, comparisons):
    ours = sum(item.ours.total() for item in comparisons)
    theirs = sum(item.theirs.total() for item in comparisons)
    shared = sum((item.ours & item.theirs).total() for item in comparisons)
    seconds = max(sum(item.seconds for item in comparisons), 1e-9)
    megabytes = sum(item.path.stat().st_size for item in comparisons) / 1e6
    cells = [
        format_name,
        f"{len(comparisons):,}",
        f"{ours:,}",
        f"{shared / max(theirs, 1):.1%}",
        f"{shared / max(ours, 1):.1%}",
        f"{megabytes / seconds:.2f}",
        f"{ours / seconds:,.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def print_worst(comparisons, count):
    for item in sorted(comparisons, key=Comparison.differences, reverse=True)[:count]:
        print(f"{item.path}: {item.theirs.total():,} words")
        for name, difference in [
            ("missing", item.theirs - item.ours),
            ("extra", item.ours - item.theirs),
        ]:
            commonest = ", ".join(f"{word} {n}" for word, n in difference.most_common(SHOWN_WORDS))
            print(f"  {difference.total():,} {name}: {commonest}")


def main():
    formats = [*PANDOC_FORMATS, "pdf"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", choices=formats, action="append", help="compare only this format")
    parser.add_argument("--worst", type=int, default=0, help="show the files that differ most")
    parser.add_argument("--cache", type=Path, help="keep the extractor's texts for the next run")
    arguments = parser.parse_args()

    paths_by_format = defaultdict(list)
    for folder in arguments.folders:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix != ".gz":
                paths_by_format[format_by_name(path.name)].append(path)

    rows = []
    for format_name in arguments.only or formats:
        if paths := paths_by_format[format_name]:
            comparisons = list(compare(paths, format_name, arguments.cache))
            print_worst(comparisons, arguments.worst)
            rows.append(table_row(format_name, comparisons))
    print("| Format | Files | Words | Found | Confirmed | MB/s | Words/s |")
    print("|---|---|---|---|---|---|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
