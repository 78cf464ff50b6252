"""A collection with everything that a dump must keep, and a way to compare two collections."""

from dataclasses import replace

import numpy as np

from galvan import Document
from galvan.data.documents import Entry
from galvan.data.outline import Outline, Section
from galvan.data.readers import ReadOptions
from galvan.search import Chunking
from galvan.search.stores.records import KnownSource
from tests import models

METADATA = {
    "text": "007",
    "date": "2024-05-01T08:00:00+02:00",
    "empty": ["", [], {}],
    "none": None,
    "flags": [True, False],
    "numbers": [0, -0.0, 1.0, 1e-320, 0.1, -(2**63), 2**64 - 1],
    "nested": {"a.b": [{"c": [1, "1"]}], "": "🙂\u2028\x00"},
    "id": 5,
    "vector": [1, 2],
    "galvan_dump": 7,
}
QUERIES = ["red cat", "the river bank in paris", "Häuser"]


def fill(database, name="notes"):
    chunking = Chunking(tokens=20, overlap=3)
    notes = database.create(name, model="org/prompted", chunking=chunking, language="de")
    own_vector = np.random.default_rng(0).normal(size=notes.settings.dimensions)
    first_page = f"Cats\n\n🙂 {'. '.join(models.sentences(8))}\n\n"
    sections = (
        Section(start=0, heading="Cats", page=1),
        Section(start=len(first_page), heading="Cats", page=2),
    )
    outline = Outline(sections=sections, blocks=((0, 4),))
    documents = [
        Document(id="gone", text="deleted"),
        Document(id="typed", title="Das Haus", text="red cat", metadata=METADATA),
        Document(id="book", title="", text=f"{first_page}the river bank", outline=outline),
        Document(id="own", text="blue fish", vector=own_vector),
        Document(id="", vector=-own_vector),
        Document(id=" 1.0\n", text="\r\n"),
        *(Document(text=text) for text in models.sentences(6, seed=3)),
    ]
    notes.upsert(documents)
    notes.delete(["gone"])
    notes.write([from_folder(notes, year=2020, draft=True)])
    options = ReadOptions(id_prefix="hr/", exclude=("drafts/",))
    notes.store.save_source(KnownSource(name="handbook", path="/srv/handbook", options=options))
    notes.patch("hr/leave.md", {"draft": None, "access": {"restricted": True}})
    return notes


def from_folder(collection, **metadata):
    document = Document(id="hr/leave.md", text="green light", metadata=metadata)
    return replace(Entry.of(document, collection.settings.dimensions), source="handbook")


def state(collection):
    """What a collection holds, read without the code that dumps use. Vectors are exact."""
    store = collection.store
    with store.retrieve(None) as retriever:
        loaded = list(retriever.load([document.key for document in store.scan(0, 10_000)]))
    documents = [
        (document._replace(key=0), passages.spans, passages.vectors.tobytes())
        for document, passages in loaded
    ]
    return collection.settings, store.sources(), documents


def results(collection):
    options = {"k": 20, "passages": 5, "include": ["text", "vector"]}
    modes = ("keyword", "dense", "hybrid")
    return [collection.search(query, mode=mode, **options) for query in QUERIES for mode in modes]
