"""Puts a corpus in a collection, so that what is measured, or mined, is what is served."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from galvan.engine import Embedder, Engine
from galvan.evaluation.retrieval import RetrievalSet
from galvan.search import Collection, Database
from galvan_core.support.batching import text_batches
from galvan_core.support.hashing import digest


@contextmanager
def scratch(engine: Engine, keep: Path | None = None) -> Iterator[Database]:
    """With `keep`, the collections stay in that folder, and a later run embeds nothing again."""
    with tempfile.TemporaryDirectory() as folder, Database(keep or folder, engine) as database:
        yield database


def indexed(
    database: Database, examples: RetrievalSet, embedder: Embedder, *, chunking: bool
) -> tuple[Collection, float | None]:
    """The corpus as a collection; and documents a second, unless some were there already."""
    contents = [digest(one.id, one.title, one.text) for one in examples.documents()]
    name = digest(embedder.manifest.build_id, chunking, contents)
    collection = database.create(name, model=embedder.name, chunking=chunking)
    start, added = time.perf_counter(), 0
    with tqdm(desc="Indexing", total=len(contents), disable=None, leave=False) as bar:
        for batch in text_batches(examples.documents(), lambda document: len(document.text)):
            added += collection.upsert(batch).added
            bar.update(len(batch))
    collection.state.wait_for_index()
    return collection, added / (time.perf_counter() - start) if added == len(contents) else None
