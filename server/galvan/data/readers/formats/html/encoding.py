"""Decodes a page by the encoding that it declares.

On the web, a label often stands for more than it says: "iso-8859-1" is Windows-1252, with its curly
quotes, and "gb2312" is GBK. The parser's own decoding takes labels at their word, and loses those
characters.
"""

import codecs
import re
from contextlib import suppress

import webencodings

from galvan.data.readers.files import File

_SEARCHED_BYTES = 1 << 16
_DECLARATION = re.compile(
    rb"""<!--.*?(?:-->|\Z)"""
    rb"""|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*+=["'\s]*+(?P<label>[\w:.-]++)""",
    re.IGNORECASE | re.DOTALL,
)
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode_page(file: File, content: bytes) -> str:
    encoding = None if file.options.encoding else _declared_encoding(content)
    if encoding is None:
        return file.decode(content)
    if not content.isascii():
        # Converting a page to UTF-8 often leaves its old declaration. No other text passes for it.
        with suppress(UnicodeError):
            return content.decode("utf-8-sig")
    text: str = webencodings.decode(content, encoding)[0]
    if "\ufffd" in text:
        message = f"some bytes are not {encoding}, as the page declares. See --encoding."
        file.note("encoding", None, message)
    return text


def _declared_encoding(content: bytes) -> str | None:
    """Return None if the page is to be read as UTF-8."""
    if content.startswith(_WIDE_MARKS):
        return "utf-16"
    for match in _DECLARATION.finditer(content, 0, _SEARCHED_BYTES):
        if match["label"] and (encoding := webencodings.lookup(match["label"].decode())):
            # A declaration that could be read byte by byte is not itself in UTF-16.
            return None if encoding.name.startswith("utf-") else str(encoding.name)
    return None
