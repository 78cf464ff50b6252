"""Search Galvan's own manual. It needs a running server.

python examples/search_docs.py "how do I restore a backup?"
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from galvan_client import Client, Document, GalvanError

MANUAL = Path(__file__).resolve().parents[1] / "docs"


def sections() -> Iterator[Document]:
    for page in sorted(MANUAL.glob("*.md")):
        for section in re.split(r"(?m)^(?=##+ )", page.read_text("utf-8")):
            heading, _, text = section.partition("\n")
            title = heading.lstrip("# ")
            yield Document(
                id=f"{page.name}#{title}", title=title, text=text, metadata={"page": page.name}
            )


def main(question: str) -> None:
    with Client() as client:
        manual = client.collection("galvan-manual")
        manual.create()
        # On later runs, only the sections that have changed are embedded.
        stored = manual.upsert(sections())
        print(f"{stored.added} sections added, {stored.unchanged} unchanged.")
        for hit in manual.search(question, k=3, rerank=True):
            print(f"\n{hit.metadata['page']}: {hit.title}")
            print(f"    {textwrap.shorten(hit.passages[0].text, 200)}")


if __name__ == "__main__":
    try:
        main(" ".join(sys.argv[1:]) or "how do I restore a backup?")
    except GalvanError as error:
        sys.exit(f"error: {error}")
