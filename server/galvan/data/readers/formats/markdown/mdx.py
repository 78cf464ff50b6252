"""Takes the JavaScript out of MDX: imports, exports, tags, comments, and lines that compute.

No Python library parses MDX. This reads each character a bounded number of times, and keeps as text
whatever it cannot match.
"""

import io
import re
from html import unescape

from galvan_core.support.arrays import Span

_START = re.compile(
    r"(?P<verbatim>\\.|``[^\n]{1,500}?``|`[^`\n]*+(?:\n[^`\n]++)?`|\$\$[^$]*+\$\$)"
    r"|(?P<statement>^(?:import +(?:['\"{*]|type \{|(?:type )?\w++(?:, *[{*]| from ['\"]))"
    r"|export +(?:[{*]|(?:const|let|var|function|class|async|default) )))"
    r"|(?P<expression>^[ \t]*+(?=\{)|(?=\{/\*))"
    r"|(?P<comment><!--)"
    r"|(?P<tag></?(?:(?P<name>[A-Za-z][\w.-]*+)(?=[\s/>])|(?=>)))",
    re.MULTILINE,
)
_IN_TAG = re.compile(
    r"""\s*+(?:(?P<end>/?>)|(?P<brace>\{)"""
    r"""|(?P<name>[\w:.-]++)(?:\s*+=\s*+(?P<value>"[^"]*+"|'[^']*+'|(?=\{)))?)"""
)
_IN_JAVASCRIPT = re.compile(
    r"""\\.|"(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
    r"|/\*.*?(?:\*/|\Z)|(?<!\S)//[^\n]*+|(?P<open>[{(\[])|(?P<close>[})\]])|(?P<blank>\n[ \t]*+\n)",
    re.DOTALL,
)
_SHOWN_ATTRIBUTES = {"title", "label", "description", "caption", "summary"}
_TAGS_WITHIN_WORDS = {"a", "b", "code", "em", "i", "kbd", "span", "strong", "sub", "sup", "u"}
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n)++")


def without_javascript(source: str, code_fences: list[Span]) -> str:
    parts = []
    position = 0
    for start, end in code_fences:
        parts += [_prose(source[position:start]), source[start:end]]
        position = end
    parts.append(_prose(source[position:]))
    return "".join(parts).strip()


def _prose(source: str) -> str:
    text = io.StringIO()
    position = 0
    while match := _START.search(source, position):
        text.write(source[position : match.start()])
        position, shown = _read_construct(source, match)
        text.write(shown)
    text.write(source[position:])
    return _BLANK_LINES.sub("\n\n", text.getvalue())


def _read_construct(source: str, match: re.Match[str]) -> tuple[int, str]:
    """Return where it ends, and the text that takes its place."""
    if match.lastgroup == "verbatim":
        return match.end(), match[0]
    if match.lastgroup == "tag":
        return _read_tag(source, match)
    if match.lastgroup == "statement":
        end = _end_of_statement(source, match.start())
    elif match.lastgroup == "expression":
        end = _end_of_braces(source, match.end())
    else:
        found = source.find("-->", match.end())
        end = None if found < 0 else found + len("-->")
    return (len(source), source[match.start() :]) if end is None else (end, "")


def _read_tag(source: str, opening: re.Match[str]) -> tuple[int, str]:
    """A tag leaves behind the words that it shows, such as a card's title."""
    shown: list[str] = []
    position = opening.end()
    while part := _IN_TAG.match(source, position):
        position = part.end()
        if part["end"]:
            if shown:
                return position, f"{' '.join(shown)} "
            neighbours = (
                source[opening.start() - 1 : opening.start()] + source[position : position + 1]
            )
            is_apart = len(neighbours.strip()) == 2 and neighbours[1] not in "<.,;:!?)"
            return position, " " if is_apart and opening["name"] not in _TAGS_WITHIN_WORDS else ""
        if part["brace"]:
            position = _end_of_braces(source, part.start("brace")) or len(source)
        elif part["name"] in _SHOWN_ATTRIBUTES and part["value"]:
            shown.append(unescape(part["value"][1:-1]))
    return position, source[opening.start() : position]


def _end_of_braces(source: str, start: int) -> int | None:
    depth = 0
    for token in _IN_JAVASCRIPT.finditer(source, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    return None


def _end_of_statement(source: str, start: int) -> int | None:
    """An import or an export runs to the first blank line that is outside all brackets."""
    depth = 0
    for token in _IN_JAVASCRIPT.finditer(source, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "blank" and depth <= 0:
            return token.start()
    return len(source) if depth <= 0 else None
