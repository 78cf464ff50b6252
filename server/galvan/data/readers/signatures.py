"""Tells from a file's bytes what it really is, to explain why its reader could not open it."""

import io
import re
import zipfile
from pathlib import PurePath

from galvan.data.format_table import ending_of
from galvan.data.readers.files import STDIN, File
from galvan.data.readers.limits import MAX_DOCUMENT_BYTES

OLD_OFFICE_ENDINGS = {
    ".doc": "a Word document in the old .doc format. Save it as .docx",
    ".ppt": "a presentation in the old .ppt format. Save it as .pptx",
}

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_COMPOUND_STREAMS = {
    "EncryptedPackage": "an Office file that needs a password. Save a copy without one",
    "PowerPoint Document": OLD_OFFICE_ENDINGS[".ppt"],
    "WordDocument": OLD_OFFICE_ENDINGS[".doc"],
    "Workbook": "a workbook in the old Excel format. Give it the ending .xls",
}
_ARCHIVE_STARTS = (b"PK\3\4", b"PK\5\6")
_ARCHIVE_PARTS = {
    "word/document.xml": "a Word document. Give it the ending .docx",
    "ppt/presentation.xml": "a PowerPoint presentation. Give it the ending .pptx",
    "xl/workbook.xml": "an Excel workbook. Give it the ending .xlsx",
    "META-INF/container.xml": "an EPUB book. Give it the ending .epub",
    "META-INF/manifest.xml": "an OpenDocument file. Save it as .docx, .pptx or .xlsx",
}
_STARTS = {
    rb"%PDF-": "a PDF. Give it the ending .pdf",
    rb"PAR1\x15": "a Parquet file. Give it the ending .parquet",
    rb"\{\\rtf": "an RTF document. Save it as .docx",
    rb"%!PS": "a PostScript file. Convert it to PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*": "a picture. Run OCR on it first",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "a web page. Give it the ending .html",
    rb"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the real file",
}
_START_BYTES = 1024


def describe(content: bytes) -> str | None:
    """Return what kind of file this is, and then what to do with it, with no final full stop."""
    if content.startswith(_COMPOUND_FILE):
        for stream, description in _COMPOUND_STREAMS.items():
            if f"{stream}\0".encode("utf-16-le") in content:
                return description
        return "in one of Office's old formats. Save it as .docx, .pptx or .xlsx"
    if content.startswith(_ARCHIVE_STARTS):
        return _describe_archive(content)
    for pattern, description in _STARTS.items():
        if re.match(pattern, content[:_START_BYTES]):
            return description
    return None


def refusal(file: File, content: bytes, format_name: str) -> Exception:
    """Return the error for a file that is not of the format that its name promises."""
    if PurePath(file.name).name.startswith("~$"):
        return file.error("this is the lock file that Office keeps beside an open document.")
    if not content:
        return file.error("the file is empty.")
    description = describe(content)
    # A file that already has the right ending can only be damaged.
    if description and not description.endswith(f"the ending {ending_of(file.name)}"):
        return file.error(f"cannot be read as {format_name}: it is {description}.")
    return file.error(f"cannot be read as {format_name}: it is damaged, or of another type.")


def check_is_not_another_type(file: File, format_name: str) -> None:
    """Refuse a workbook or the like that has the ending of a table of text, such as .csv."""
    if file.path == STDIN or not file.path.is_file():
        return  # A pipe can be read only once.
    with file.binary() as stream:
        start = stream.read(_START_BYTES)
    if describe(start):
        raise refusal_of_file(file, format_name)


def refusal_of_file(file: File, format_name: str) -> Exception:
    """An archive lists its parts at its end, so the whole file is needed to tell what it is."""
    with file.binary() as stream:
        return refusal(file, stream.read(MAX_DOCUMENT_BYTES), format_name)


def _describe_archive(content: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return "a zip archive that is cut off or damaged. Get a new copy"
    for part, description in _ARCHIVE_PARTS.items():
        if part in names:
            return description
    return "a zip archive with no document's main part. Unpack it, or get a new copy"
