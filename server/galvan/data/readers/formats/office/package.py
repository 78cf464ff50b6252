"""Makes a copy of an Office file that python-docx and python-pptx can open at a bounded cost.

Those libraries unpack every part, know only one dialect, and stop at a link to a missing part. The
copy has only the XML parts, in that dialect, and no such links.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection
from typing import Any

from lxml import etree

from galvan.data.readers import limits
from galvan.data.readers.archives import CheckedArchive
from galvan.data.readers.files import File
from galvan.data.readers.signatures import refusal

Element = Any
"""An element of lxml, or one of the two libraries' subclasses of it."""

_CONTENT_TYPES = "[Content_Types].xml"
_STRICT_NAMESPACE = re.compile(rb"""(?<=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_USUAL_NAMESPACE = rb"http://schemas.openxmlformats.org/\1/2006/"
_COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
_DUBLIN_CORE_TITLE = "{http://purl.org/dc/elements/1.1/}title"


def plain_copy(file: File, format_name: str, main_types: str, usual_type: str) -> io.BytesIO:
    """Return the copy.

    `main_types` is a pattern for the content types that the main part may have, such as that of a
    file with macros. The copy gives it `usual_type`.
    """
    file.make_rereadable()
    content = file.read_bytes(limits.MAX_OFFICE_BYTES)
    try:
        archive = CheckedArchive(io.BytesIO(content), file, streamed_tags=("p", "tr"))
        types = archive.read(_CONTENT_TYPES)
    except (zipfile.BadZipFile, KeyError):
        raise refusal(file, content, format_name) from None
    types, count = re.subn(main_types.encode(), usual_type.encode(), types)
    if not count:
        raise refusal(file, content, format_name)
    copy = io.BytesIO()
    with archive, zipfile.ZipFile(copy, "w") as target:
        for name, part in (_xml_parts(file, archive) | {_CONTENT_TYPES: types}).items():
            target.writestr(name, part)
    return copy


def _xml_parts(file: File, archive: CheckedArchive) -> dict[str, bytes]:
    names = {name for name in archive.namelist() if name.lower().endswith((".xml", ".rels"))}
    too_large = file.error(
        f"the file's XML is over the limit of {limits.MAX_DOCUMENT_BYTES // limits.MB} MB or "
        f"{limits.MAX_OFFICE_TAGS:,} tags for one document. Split it into several."
    )
    size = sum(archive.getinfo(name).file_size for name in names)
    if size > limits.allowed_expansion(file.path.stat().st_size):
        raise file.error(limits.EXPANDS_TOO_MUCH)
    if size > limits.MAX_DOCUMENT_BYTES:
        raise too_large
    parts = {}
    tags = 0
    for name in sorted(names):
        part = _STRICT_NAMESPACE.sub(_USUAL_NAMESPACE, archive.read(name))
        tags += part.count(b"<")
        if tags > limits.MAX_OFFICE_TAGS:
            raise too_large
        parts[name] = _with_links_only_to(names, name, part) if name.endswith(".rels") else part
    return parts


def _with_links_only_to(names: Collection[str], links_name: str, part: bytes) -> bytes:
    folder = posixpath.dirname(posixpath.dirname(links_name))
    links = parse(part)
    for link in list(links):
        target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
        if target.lstrip("/") not in names:
            links.remove(link)
    return bytes(etree.tostring(links))


def parse(part: bytes) -> Element:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False))


def related_xml(owner: Any, relationship_type: str) -> Element:
    """Return the XML of the part that a part or a package links to, or an empty element."""
    try:
        return parse(owner.part_related_by(relationship_type).blob)
    except KeyError:
        return etree.Element("missing")


def title_property(package: Any) -> str | None:
    """The libraries' own property makes up a title for a file that has none."""
    properties = related_xml(
        package,
        "http://schemas.openxmlformats.org/package/2006/relationships/metadata/core-properties",
    )
    title: str | None = properties.findtext(_DUBLIN_CORE_TITLE)
    return title


def choose_alternatives(root: Element) -> None:
    """Where the file holds the same content in a new form and an old one, keep only one."""
    for alternatives in list(root.iter(f"{_COMPATIBILITY}AlternateContent")):
        forms = list(alternatives)
        chosen = next((form for form in forms if form.find(".//{*}t") is not None), None)
        for form in forms:
            if form is not chosen:
                form.clear()
    wrappers = [_COMPATIBILITY + name for name in ("AlternateContent", "Choice", "Fallback")]
    etree.strip_tags(root, *wrappers)


def table_text(rows: list[list[str]]) -> str:
    """Give each row a line. An empty cell keeps its place, unless it ends the row."""
    lines = []
    for row in rows:
        cells = [" ".join(cell.split()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append(" | ".join(cells).strip())
    return "\n".join(lines)
