"""Jupyter notebooks: each cell, and what it printed. Pictures and widgets are left out."""

import json
import re
from collections.abc import Iterator
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.formats.markdown.front_matter import FrontMatter, split_front_matter
from galvan.data.readers.formats.markdown.structure import MarkdownParser
from galvan.data.readers.formats.text import read_text
from galvan.data.readers.json_values import has_too_many_values
from galvan.data.readers.limits import MAX_ROW_VALUES
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_EMBEDDED_PICTURE = re.compile(r"data:image/[\w.+-]++;base64,[\w+/=]*+")
# Python shows these in place of a picture, a widget or any other object that has no text.
_PLACEHOLDER = re.compile(r"\[?<[^\n]*>\]?")
_WIDGET = "application/vnd.jupyter.widget-view+json"


def read(file: File) -> Row:
    with file.parsing("a notebook"):
        notebook = _load(file)
        builder = TextBuilder()
        parser = MarkdownParser(file)
        front_matter = FrontMatter()
        for number, cell in enumerate(notebook["cells"]):
            source = _joined(cell.get("source", ""))
            if cell.get("cell_type") == "code":
                for block in (source, *_printed(cell.get("outputs", []))):
                    builder.add_block(block.strip("\n"))
                continue
            if number == 0:
                front_matter, source = split_front_matter(file, source)
            source = _EMBEDDED_PICTURE.sub("", source).strip("\n")
            if cell.get("cell_type") == "markdown":
                start = front_matter.unread_length if number == 0 else 0
                builder.add_outlined(source, parser.outline(source, start))
            else:
                builder.add_paragraph(source)
        title = front_matter.title or notebook.get("metadata", {}).get("title") or parser.title
        return front_matter.added_to(file.as_row(builder.text(), title, builder.outline()))


def _load(file: File) -> Any:
    text = read_text(file)
    if has_too_many_values(text):
        raise file.error(f"the notebook is over the limit of {MAX_ROW_VALUES:,} values.")
    if not text.strip():
        return {"cells": []}
    notebook = json.loads(text)
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise file.error("the notebook is of format 3 or older. Open it in Jupyter and save it.")
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise file.error("the file is JSON, but not a notebook: it has no list of cells.")
    return notebook


def _printed(outputs: list[dict[str, Any]]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if "ename" in output:
            text = f"{output['ename']}: {output.get('evalue', '')}"
        elif "text" in output or "text/markdown" in data:
            text = _joined(output.get("text") or data.get("text/markdown", ""))
        else:
            text = _joined(data.get("text/plain", ""))
            if _WIDGET in data or _PLACEHOLDER.fullmatch(text):
                continue
        # A progress bar writes over its line again and again. Only its last state is seen.
        lines = _TERMINAL_CODE.sub("", text).split("\n")
        yield "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _joined(lines: str | list[str]) -> str:
    return (lines if isinstance(lines, str) else "".join(lines)).replace("\r\n", "\n")
