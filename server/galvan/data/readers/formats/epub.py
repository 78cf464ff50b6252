"""EPUB books. The chapters are web pages in a zip archive, and the spine gives their order."""

import io
import posixpath
import zipfile
from urllib.parse import unquote
from xml.etree import ElementTree

from galvan.data.readers.archives import CheckedArchive
from galvan.data.readers.files import File
from galvan.data.readers.formats.html.boilerplate import find_page_furniture
from galvan.data.readers.formats.html.encoding import decode_page
from galvan.data.readers.formats.html.parsing import PageParser
from galvan.data.readers.formats.html.text import write_visible_text
from galvan.data.readers.limits import MAX_DOCUMENT_BYTES, MAX_PDF_BYTES, MB
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import Row
from galvan.data.readers.signatures import refusal
from galvan.data.readers.text_builder import TextBuilder

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_DRM_BY_PART = {
    "META-INF/license.lcpl": "Readium LCP",
    "META-INF/sinf.xml": "Apple FairPlay",
    "META-INF/rights.xml": "Adobe ADEPT",
}


def read(file: File) -> Row:
    content = file.read_bytes(MAX_PDF_BYTES)
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise refusal(file, content, "EPUB")
    with file.parsing("EPUB"), CheckedArchive(io.BytesIO(content), file, ()) as archive:
        if _CONTAINER not in archive.NameToInfo:
            raise refusal(file, content, "EPUB")
        title, chapters = _read_package(file, archive)
        _check_chapters(file, archive, chapters)
        builder = TextBuilder(separator="\n")
        parser = PageParser(file, is_xml=True)
        for name in chapters:
            page = parser.parse(decode_page(file, archive.read(name)))
            # A book has no sidebars or footers: its asides are notes, and part of the text.
            menus = {node.mem_id for node in page.css("nav")}
            write_visible_text(page, builder, menus | find_page_furniture(page))
        return file.as_row(builder.text(), title, builder.outline())


def _read_package(file: File, archive: CheckedArchive) -> tuple[str, list[str]]:
    """Return the title, and the names of the chapters in reading order."""
    root_file = _xml(archive, _CONTAINER).find(".//{*}rootfile[@full-path]")
    if root_file is None:
        raise file.error(f"the book is damaged: its {_CONTAINER} names no package.")
    package_name = root_file.attrib["full-path"]
    package = _xml(archive, package_name)
    pages = {
        item.get("id"): _part_name(posixpath.dirname(package_name), item.get("href", ""))
        for item in package.iterfind("{*}manifest/{*}item")
        if "html" in item.get("media-type", "html")
    }
    spine = (item.get("idref") for item in package.iterfind("{*}spine/{*}itemref"))
    chapters = []
    for name in dict.fromkeys(pages[id_] for id_ in spine if id_ in pages):
        if name in archive.NameToInfo:
            chapters.append(name)
        else:
            file.note(f"chapter {name}", None, f"the chapter {quote(name)} is not in the book.")
    title = package.findtext("{*}metadata//{*}title") or ""
    return " ".join(title.split()), chapters


def _check_chapters(file: File, archive: CheckedArchive, chapters: list[str]) -> None:
    # Many books that have no DRM list their fonts as encrypted.
    if _ENCRYPTION in archive.NameToInfo:
        references = _xml(archive, _ENCRYPTION).iterfind(".//{*}CipherReference")
        if set(chapters) & {_part_name("", item.get("URI", "")) for item in references}:
            kinds = [
                f" ({kind})" for name, kind in _DRM_BY_PART.items() if name in archive.NameToInfo
            ]
            raise file.error(
                f"the book is protected by DRM{''.join(kinds[:1])}, so its text is encrypted."
            )
    if sum(archive.getinfo(name).file_size for name in chapters) > MAX_DOCUMENT_BYTES:
        raise file.error(
            f"the book's chapters expand to over the limit of {MAX_DOCUMENT_BYTES // MB} MB for "
            "one document."
        )


def _xml(archive: CheckedArchive, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name).lstrip())


def _part_name(folder: str, url: str) -> str:
    return posixpath.normpath(posixpath.join(folder, unquote(url.partition("#")[0])))
