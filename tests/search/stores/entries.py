"""Entries for the contract tests, and a stand-in for an embedder."""

from dataclasses import replace

import numpy as np

from galvan import Document
from galvan.data.documents import Entry, Passages


def entry(id_, text="", *, source=None, **metadata):
    return replace(Entry.of(Document(id=id_, text=text, metadata=metadata), 2), source=source)


def direction(degrees):
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], np.float32)


def embed(entries):
    """Make each word a passage. A number points at that angle, and any other word at 0."""
    embedded = {}
    for item in entries:
        spans = []
        vectors = []
        start = 0
        for word in item.text.split(" "):
            spans.append((start, start + len(word)))
            vectors.append(direction(int(word) if word.isdigit() else 0))
            start += len(word) + 1
        embedded[item.id] = Passages(spans, np.array(vectors))
    return embedded


def scores_by_id(retriever, ranking):
    return {document.id: ranking[document.key] for document, _ in retriever.load(list(ranking))}


def texts_by_id(store):
    return {document.id: document.text for document in store.scan(0, 1000)}
