"""Streams JSON through ijson, and supplies what ijson lacks.

ijson gives no line numbers, so it is fed one line at a time. It refuses NaN, Infinity and a comma
before a closing bracket, so these are rewritten. It refuses a line break inside quotes, and it
silently turns half of a surrogate pair into another character, so Python decodes the strings.
"""

import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, TextIO

import ijson  # type: ignore[import-untyped]

from galvan.data.readers.files import File
from galvan.data.readers.json_values import DECODER, STRING_CONTENTS
from galvan.data.readers.limits import MAX_ROW_CHARACTERS

Event = tuple[int, str, Any]
"""A line number, and then the name and the value of one of ijson's basic events."""

BLOCK_CHARACTERS = 1 << 16
_MAX_CHARACTERS_BETWEEN_COMMAS = 1_000_000
_MAX_DIGITS = sys.get_int_max_str_digits() or sys.int_info.default_max_str_digits
_HUGE_INTEGER = re.compile(rb"(?<![\d.])\d{%d,}+(?![.eE])" % (_MAX_DIGITS + 1))
# ijson refuses some of these. A shorter exponent gives the same float, which is infinity or zero.
_HUGE_EXPONENT = re.compile(r"([eE][-+]?)0*[1-9]\d{9,}")
# A string with its quotes. At the end of a block, it may be unfinished.
_STRING = re.compile(rf'("{STRING_CONTENTS}(?:"|\\?\Z))', re.DOTALL)
_STRING_SO_FAR = re.compile(rf'"({STRING_CONTENTS})(.*)', re.DOTALL)
_TRAILING_COMMA = re.compile(r",(?=\s*[\]}])")


def parse_events(
    file: File, text: TextIO, already_read: str = "", line: int = 1
) -> Iterator[Event]:
    pending = ijson.sendable_list()
    # With `use_float`, ijson would refuse an integer of more than 64 bits.
    parser = ijson.basic_parse_coro(pending, multiple_values=True)
    is_empty = True
    try:
        for structure, strings in _blocks(text, already_read):
            is_empty = is_empty and not structure.strip()
            for piece in structure.encode().splitlines(keepends=True):
                failure = _send(parser, piece)
                for kind, value in pending:
                    if kind in ("string", "map_key"):
                        literal = next(strings)
                        yield line, kind, DECODER.raw_decode(literal)[0]
                        line += literal.count("\n")
                    else:
                        yield line, kind, float(value) if type(value) is Decimal else value
                pending.clear()
                if failure:
                    raise failure  # The rows before it on this line have been yielded.
                line += piece.count(b"\n")
        if not is_empty:
            parser.close()
    except UnicodeError:
        raise  # `File.text` explains it.
    except (ijson.JSONError, ValueError) as error:
        raise file.error(_explain(error), line) from None


def _send(parser: Any, piece: bytes) -> Exception | None:
    # Python refuses to convert such an integer, and ijson's C code does not check for that.
    if len(piece) > _MAX_DIGITS and _HUGE_INTEGER.search(piece):
        return ValueError(f"a number has more than {_MAX_DIGITS:,} digits")
    try:
        parser.send(piece)
    except ijson.JSONError as error:
        return ValueError(error)
    return None


def _blocks(text: TextIO, already_read: str) -> Iterator[tuple[str, Iterator[str]]]:
    """Yield the text in blocks, each as strict JSON whose strings are empty, and those strings."""
    for parts in _split_at_quotes(text, already_read):
        structure = '""'.join(parts[0::2])
        structure = structure.replace("NaN", "null").replace("Infinity", "1e999")
        structure = _HUGE_EXPONENT.sub(r"\g<1>999999999", structure)
        yield _TRAILING_COMMA.sub(_drop_comma, structure), iter(parts[1::2])


def _split_at_quotes(text: TextIO, already_read: str) -> Iterator[list[str]]:
    """Yield each block's parts, which are in turn outside and inside quotes, and end outside."""
    size = BLOCK_CHARACTERS
    first_blocks = (already_read[at : at + size] for at in range(0, len(already_read), size))
    held = ""  # This is the end of the last block, which is read again with the next.
    open_string: list[str] = []  # These are the contents so far of a string that spans blocks.
    open_length = 0
    for block in chain(first_blocks, iter(partial(text.read, size), ""), [""]):
        parts = _STRING.split(held + block)
        # If the block ends in a string, that may be unfinished.
        last_string = None
        if block and not parts[-1]:
            parts.pop()
            last_string = parts.pop()
        if open_string and len(parts) > 1:
            parts[1] = "".join(['"', *open_string, parts[1][1:]])
            open_string.clear()
            open_length = 0
        if last_string:
            _, contents, ending, _ = _STRING_SO_FAR.split(last_string)
            open_string.append(contents)
            open_length += len(contents)
            held = '"' + ending
        elif block:
            # What starts at the last comma may go on in the next block. Any brackets that open
            # just before the comma stay with it, so that `[,]` is seen whole.
            before_comma, _, _ = parts[-1].rpartition(",")
            cut = len(before_comma.rstrip("[{ \t\r\n"))
            held = parts[-1][cut:]
            parts[-1] = parts[-1][:cut]
        else:
            parts[-1] += " "  # This tells ijson that a number at the very end is whole.
        yield parts
        _check_lengths(open_length, len(held))


def _check_lengths(inside_quotes: int, outside_quotes: int) -> None:
    if inside_quotes > MAX_ROW_CHARACTERS:
        raise ValueError(
            f"a quote is left open, or a text is over the limit of {MAX_ROW_CHARACTERS:,} "
            "characters"
        )
    if outside_quotes > _MAX_CHARACTERS_BETWEEN_COMMAS:
        raise ValueError(
            f"over the limit of {_MAX_CHARACTERS_BETWEEN_COMMAS:,} characters with no comma or text"
        )


def _drop_comma(comma: re.Match[str]) -> str:
    """Drop a trailing comma. One that follows no value, as in `[,]`, stays for ijson to refuse."""
    start = comma.start()
    while start and comma.string[start - 1].isspace():
        start -= 1
    return "," if comma.string.endswith(("[", "{"), 0, start) else " "


def _explain(error: Exception) -> str:
    # After its first line, ijson's message quotes the text that it was given.
    cause = str(getattr(error, "msg", error)).partition("\n")[0].rstrip(".")
    if "premature EOF" in cause:
        return "not valid JSON: the file is cut off."
    return f"not valid JSON ({cause})."
