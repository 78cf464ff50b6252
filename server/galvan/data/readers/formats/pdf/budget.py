"""Bounds what a PDF may cost, since PDFium unpacks and draws whatever it is given."""

import re
import time
import zlib
from contextlib import suppress

from galvan.data.readers import limits
from galvan.data.readers.files import Expansion, File

_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_PICTURE = re.compile(rb"/Subtype\s*/Image\b|/Type\s*/EmbeddedFile\b")
_DICTIONARY_BYTES = 2000
_BLOCK_BYTES = 4096
_BYTES_PER_OBJECT = 128  # An object or a page takes time, however little it draws.


class Budget:
    def __init__(self, file: File, content: bytes) -> None:
        self._file = file
        self._expansion = Expansion(file, len(content))
        self._characters = 0
        _check_streams(content, Expansion(file, len(content)))
        seconds = limits.PDF_SECONDS + limits.PDF_SECONDS_PER_MB * len(content) / limits.MB
        self._deadline = time.thread_time() + seconds

    def add_page(self, objects: int, characters: int) -> None:
        """Any number of pages can share what they draw, so each use of it counts."""
        if characters > limits.MAX_PDF_PAGE_CHARACTERS:
            raise self._file.error(
                f"a page is over the limit of {limits.MAX_PDF_PAGE_CHARACTERS:,} characters."
            )
        self._expansion.add(_BYTES_PER_OBJECT * (objects + 1) + characters)
        self._check_time()

    def add_text(self, characters: int) -> None:
        self._characters += characters
        if self._characters > limits.MAX_DOCUMENT_BYTES:
            raise self._file.error(limits.TEXT_TOO_LONG)
        self._check_time()

    def _check_time(self) -> None:
        """Only time shows the work of operators that draw nothing."""
        if time.thread_time() > self._deadline:
            raise self._file.error(
                f"reading the PDF is over the limit of {limits.PDF_SECONDS} seconds of processor "
                f"time, and {limits.PDF_SECONDS_PER_MB} more for each MB."
            )


def _check_streams(content: bytes, expansion: Expansion) -> None:
    """Count what the compressed streams expand to, but for pictures, which are never unpacked."""
    end = 0
    while match := _STREAM_START.search(content, end):
        before = content[max(end, match.start() - _DICTIONARY_BYTES) : match.start()]
        end = match.end()
        if _PICTURE.search(before.rpartition(b"endobj")[2]):
            continue
        stream = zlib.decompressobj()
        with suppress(zlib.error):
            while not stream.eof and end < len(content):
                block = content[end : end + _BLOCK_BYTES]
                expansion.add(len(stream.decompress(block)))
                end += len(block) - len(stream.unused_data)
