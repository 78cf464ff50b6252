"""Jupyter notebooks: each cell, and what it printed. Pictures and widgets are left out."""

import json
import re
from collections.abc import Iterator
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.formats.html.parsing import PageParser
from galvan.data.readers.formats.html.text import write_visible_text
from galvan.data.readers.formats.markdown import without_pictures
from galvan.data.readers.formats.markdown.front_matter import FrontMatter, split_front_matter
from galvan.data.readers.formats.markdown.structure import MarkdownParser
from galvan.data.readers.formats.text import read_text
from galvan.data.readers.json_values import has_too_many_values
from galvan.data.readers.limits import MAX_ROW_VALUES
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
# Python shows these in place of a picture, a widget or any other object that has no text.
_PLACEHOLDER = re.compile(r"\[?<[^\n]*>\]?")
_WIDGET = "application/vnd.jupyter.widget-view+json"


def read(file: File) -> Row:
    with file.parsing("a notebook"):
        notebook = _load(file)
        builder = TextBuilder()
        parser = MarkdownParser(file)
        page_parser = PageParser(file)
        front_matter = FrontMatter()
        for number, cell in enumerate(notebook["cells"]):
            source = _joined(cell.get("source", ""))
            if cell.get("cell_type") == "code":
                for block in (source, *_printed(page_parser, cell.get("outputs", []))):
                    builder.add_block(block.strip("\n"))
                continue
            if number == 0:
                front_matter, source = split_front_matter(file, source)
            source = without_pictures(source).strip("\n")
            if cell.get("cell_type") == "markdown":
                start = front_matter.unread_length if number == 0 else 0
                builder.add_outlined(source, parser.outline(source, start))
            else:
                builder.add_paragraph(source)
        stated_title = str((notebook.get("metadata") or {}).get("title") or "")
        title = front_matter.title or stated_title or parser.title
        return front_matter.added_to(file.as_row(builder.text(), title, builder.outline()))


def _load(file: File) -> Any:
    text = read_text(file)
    if has_too_many_values(text):
        raise file.error(f"the notebook is over the limit of {MAX_ROW_VALUES:,} values.")
    if not text.strip():
        return {"cells": []}
    try:
        notebook = json.loads(text)
    except json.JSONDecodeError as error:
        raise file.error(
            f"cannot be read as a notebook: it is cut off, damaged, or not JSON ({error})."
        ) from error
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise file.error("the notebook is of format 3 or older. Open it in Jupyter and save it.")
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise file.error("the file is JSON, but not a notebook: it has no list of cells.")
    return notebook


def _printed(page_parser: PageParser, outputs: list[dict[str, Any]]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if "ename" in output:
            text = f"{output['ename']}: {output.get('evalue', '')}"
        elif "text" in output or "text/markdown" in data:
            text = _joined(output.get("text") or data.get("text/markdown", ""))
        elif _WIDGET in data:
            continue
        else:
            text = _displayed(page_parser, data)
        # A progress bar writes over its line again and again. Only its last state is seen.
        lines = _TERMINAL_CODE.sub("", text).split("\n")
        yield "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _displayed(page_parser: PageParser, data: dict[str, Any]) -> str:
    """Return an output's plain form. If that is only the name of its type, read a richer one."""
    text = _joined(data.get("text/plain", ""))
    if text and not _PLACEHOLDER.fullmatch(text):
        return text
    if "text/html" not in data:
        return _joined(data.get("text/latex", ""))
    builder = TextBuilder(separator="\n")
    write_visible_text(page_parser.parse(_joined(data["text/html"])), builder)
    return builder.text()


def _joined(lines: str | list[str]) -> str:
    return (lines if isinstance(lines, str) else "".join(lines)).replace("\r\n", "\n")
