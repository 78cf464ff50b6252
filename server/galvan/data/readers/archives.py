"""Zip archives of XML, such as Office's files, opened so that a parser cannot be overwhelmed."""

import zipfile
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any, NoReturn
from xml.parsers import expat

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import MAX_ROW_VALUES, MB

_ENCRYPTED_FLAG = 1
_MAX_READS_OF_A_PART = 10
_MAX_TAG_BYTES = MB
_BLOCK_BYTES = 1 << 16
_BYTES_PER_ELEMENT = 32  # An element takes memory and time, however short its tag is.


class CheckedArchive(zipfile.ZipFile):
    """Checks each part when it is first opened. A part that is never read may be of any size.

    `streamed_tags` names the elements that the parser drops once it has read them, such as rows.
    """

    def __init__(self, stream: IO[bytes], file: File, streamed_tags: Collection[str]) -> None:
        super().__init__(stream)
        self._file = file
        self._streamed_tags = streamed_tags
        self._expansion = Expansion(file)
        self._read_counts = Counter[str]()

    def open(self, name: str | zipfile.ZipInfo, *args: Any, **kwargs: Any) -> IO[bytes]:
        part = self.getinfo(name) if isinstance(name, str) else name
        self._read_counts[part.filename] += 1
        if self._read_counts[part.filename] > _MAX_READS_OF_A_PART:
            raise self._file.error("the archive uses one of its parts over and over.")
        if self._read_counts[part.filename] == 1:
            if part.flag_bits & _ENCRYPTED_FLAG:
                raise self._file.error("the file needs a password. Save a copy without one.")
            # Only with these methods does zipfile stop at the size that the archive declares.
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise self._file.error("the archive is compressed by a method other than deflate.")
            self._expansion.add(part.file_size)
            with super().open(part) as stream:
                _XmlCheck(self._file, self._expansion, self._streamed_tags).read(stream)
        return super().open(part, *args, **kwargs)


class _XmlCheck:
    """Reads XML without keeping it, and counts the elements that a parser would hold at once."""

    def __init__(self, file: File, expansion: Expansion, streamed_tags: Collection[str]) -> None:
        self._file = file
        self._expansion = expansion
        self._streamed_tags = streamed_tags
        self._held = 0
        self._held_before: list[int] = []
        """For each open element, how many were held when it started."""

    def read(self, stream: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.StartDoctypeDeclHandler = self._doctype
        # A part that is not XML is left to whatever asked for it.
        with suppress(expat.ExpatError):
            while block := stream.read(_BLOCK_BYTES):
                parser.Parse(block)
                # expat reads an unfinished tag again from its start, with every block.
                if stream.tell() - parser.CurrentByteIndex > _MAX_TAG_BYTES:
                    self._refuse(f"a tag is over the limit of {_MAX_TAG_BYTES // MB} MB")

    def _start(self, _name: str, _attributes: dict[str, str]) -> None:
        self._expansion.add(_BYTES_PER_ELEMENT)
        self._held_before.append(self._held)
        self._held += 1
        if self._held > MAX_ROW_VALUES:
            self._refuse(f"one row or part is over the limit of {MAX_ROW_VALUES:,} elements")

    def _end(self, name: str) -> None:
        held_before = self._held_before.pop()
        if name.rpartition(":")[2] in self._streamed_tags:
            self._held = held_before

    def _doctype(self, _name: str, _system: str | None, _public: str | None, subset: bool) -> None:
        if subset:
            self._refuse("entities or defaults are declared, which could expand to any size")

    def _refuse(self, reason: str) -> NoReturn:
        raise self._file.error(f"in the file's XML, {reason}.")
