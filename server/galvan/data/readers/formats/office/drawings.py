"""The text of shapes, charts and SmartArt, which Word and PowerPoint store in the same way."""

import re
from typing import Any

from galvan.data.readers.files import Expansion
from galvan.data.readers.formats.office.package import Element, parse
from galvan.data.readers.formats.office.symbols import shown_in, with_private_codes_shown
from galvan.data.readers.superscripts import RAISE, with_superscripts_apart

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_CHART = "{http://schemas.openxmlformats.org/drawingml/2006/chart}"
_DIAGRAM = "{http://schemas.openxmlformats.org/drawingml/2006/diagram}"
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_ABOVE_ZERO = re.compile("[1-9]")

LINK_ATTRIBUTES = {f"{_CHART}chart": f"{_LINK}id", f"{_DIAGRAM}relIds": f"{_LINK}dm"}
"""The tags that stand for a chart or a diagram, each with the attribute that names its part."""


def paragraph_text(paragraph: Element) -> str:
    pieces = []
    was_raised = False
    for element in paragraph.iter("{*}t", f"{A}br"):
        properties = element.getparent().find(f"{A}rPr")
        is_raised = properties is not None and _ABOVE_ZERO.match(properties.get("baseline", ""))
        if is_raised and not was_raised:
            pieces.append(RAISE)
        was_raised = bool(is_raised)
        pieces.append("\n" if element.tag == f"{A}br" else _run_text(element))
    return with_superscripts_apart("".join(pieces)).strip()


def _run_text(element: Element) -> str:
    run = element.getparent()
    text = shown_in(_typeface(run, "latin"), element.text or "")
    return with_private_codes_shown(_typeface(run, "sym"), text)


def _typeface(run: Element, kind: str) -> str | None:
    font = run.find(f"{A}rPr/{A}{kind}")
    return None if font is None else str(font.get("typeface"))


def paragraphs(element: Element) -> list[Element]:
    """Return the paragraphs of every text body inside this element."""
    bodies = element.iter("{*}txBody", f"{_CHART}rich", f"{_DIAGRAM}t")
    return [paragraph for body in bodies for paragraph in body.iterchildren(f"{A}p")]


def linked_text(link: Element, owner: Any, expansion: Expansion) -> str:
    """Return the words of a diagram, or a chart's titles and the names of what it compares."""
    relationship = owner.rels.get(link.get(LINK_ATTRIBUTES[link.tag]))
    if relationship is None or relationship.is_external:
        return ""
    content = relationship.target_part.blob
    expansion.add(len(content))  # Any number of links can lead to one part.
    root = parse(content)
    lines = [paragraph_text(paragraph) for paragraph in paragraphs(root)]
    for names in root.iter(f"{_CHART}strCache", f"{_CHART}multiLvlStrCache"):
        lines.append(", ".join(name.text or "" for name in names.iter(f"{_CHART}v")))
    return "\n".join(line for line in dict.fromkeys(lines) if line)
