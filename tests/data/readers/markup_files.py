"""Makes books and notebooks, and reads one file."""

import io
import json
import zipfile

from galvan.indexing.readers import ReadOptions, Source

CONTAINER = (
    '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
    '<rootfile full-path="book/package.opf"/></rootfiles></container>'
)
PACKAGE = (
    '<package xmlns="http://www.idpf.org/2007/opf"><metadata>'
    '<title xmlns="http://purl.org/dc/elements/1.1/">The\n Book</title></metadata>'
    "<manifest>{}</manifest><spine>{}</spine></package>"
)
CHAPTER = (
    '<?xml version="1.0"?><!DOCTYPE html><html xmlns="http://www.w3.org/1999/xhtml">'
    "<head><title/></head><body>{}</body></html>"
)


def epub(chapters, spine=None, other_parts=None):
    """`chapters` maps each file's name to its body, or to None if the file is to be missing."""
    items = "".join(
        f'<item id="{name}" href="{name.replace(" ", "%20")}" media-type="application/xhtml+xml"/>'
        for name in chapters
    )
    references = "".join(f'<itemref idref="{name}"/>' for name in spine or chapters)
    parts = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": CONTAINER,
        "book/package.opf": PACKAGE.format(items, references),
        **{f"book/{name}": CHAPTER.format(body) for name, body in chapters.items() if body},
        **(other_parts or {}),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def notebook(*cells):
    """Each cell is its type, its source, and then its outputs."""
    listed = [
        {"cell_type": kind, "source": source.splitlines(keepends=True), "outputs": outputs}
        for kind, source, *outputs in cells
    ]
    return json.dumps({"nbformat": 4, "metadata": {}, "cells": listed})


def read(folder, name, content, **options):
    """Return what is found or rejected, and the notes."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    notes = []
    (item,) = Source(folder, ReadOptions(**options), on_note=notes.append).read()
    return item, notes


def document_of(folder, name, content):
    item, notes = read(folder, name, content)
    assert notes == []
    return item.document


def sections(document):
    """Return each section's heading, with its first line."""
    return [
        (section.heading, document.text[section.start :].partition("\n")[0])
        for section in document.outline.sections
    ]


def blocks(document):
    return [document.text[start:end] for start, end in document.outline.blocks]


def own_metadata(document):
    return {key: value for key, value in document.metadata.items() if key != "file"}
