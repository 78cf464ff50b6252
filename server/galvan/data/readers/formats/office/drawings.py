"""The text of shapes, charts and SmartArt, which Word and PowerPoint store in the same way."""

from typing import Any

from galvan.data.readers.files import Expansion
from galvan.data.readers.formats.office.package import Element, parse

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_CHART = "{http://schemas.openxmlformats.org/drawingml/2006/chart}"
_DIAGRAM = "{http://schemas.openxmlformats.org/drawingml/2006/diagram}"
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

LINK_ATTRIBUTES = {f"{_CHART}chart": f"{_LINK}id", f"{_DIAGRAM}relIds": f"{_LINK}dm"}
"""The tags that stand for a chart or a diagram, each with the attribute that names its part."""


def paragraph_text(paragraph: Element) -> str:
    pieces = paragraph.iter("{*}t", f"{A}br")
    return "".join("\n" if piece.tag == f"{A}br" else piece.text or "" for piece in pieces).strip()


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
