"""Turns a directive into the words that it would show. An unknown one keeps all of its words."""

import re
from typing import Any

from docutils import nodes
from docutils.statemachine import StringList

DIRECTIVE = re.compile(
    r"\.\. ++(?:\|(?P<substitution>[^|]++)\| ++)?(?P<name>\w++(?:[-.+:]\w++)*+) ?::(?: ++|$)"
)
_OPTION = re.compile(r":(?P<name>[\w -]++):(?: ++|$)(?P<value>.*)")
_FILE_OPTION = re.compile(r" *+:(?:file|url): ")

_SHOW_NOTHING = {
    *("toctree", "contents", "sectnum", "index", "meta", "raw", "role", "default-role"),
    *("highlight", "default-domain", "currentmodule", "program", "tabularcolumns"),
    *("testsetup", "testcleanup", "todolist"),
}
_SHOW_ANOTHER_FILE = {"include", "literalinclude", "mdinclude"}
_HOLD_CODE = {
    *("code", "code-block", "sourcecode", "code-tab", "prompt", "ipython", "jupyter-execute"),
    *("doctest", "testcode", "testoutput", "plot", "graphviz", "digraph", "mermaid", "uml"),
    *("math", "productionlist", "csv-table", "parsed-literal", "autosummary"),
}
_FIRST_LINE_IS_SHOWN = {"math", "productionlist", "csv-table", "parsed-literal"}
# For these, the first line is a file's name, a class or a condition.
_FIRST_LINE_IS_A_SETTING = {
    *("image", "figure", "container", "class", "rst-class", "cssclass", "only", "ifconfig"),
    *("grid", "module"),
}
_SHOWN_OPTIONS = {"caption", "alt", "synopsis", "header", "title", "type", "default", "value"}


class Inclusion(nodes.Invisible, nodes.Element):
    """Stands where another file would be shown."""


def read_directive(
    state: Any, directive: re.Match[str], block: StringList, offset: int
) -> list[nodes.Node]:
    """`block` starts after the directive's colons, on line `offset`."""
    name = directive["name"].lower().removeprefix("py:")
    if name in _SHOW_NOTHING:
        return []
    is_table_in_a_file = name == "csv-table" and any(map(_FILE_OPTION.match, block))
    if name in _SHOW_ANOTHER_FILE or is_table_in_a_file:
        return [Inclusion(line=offset + 1)]
    arguments, shown_options, content_start = _split(block, is_code=name in _HOLD_CODE)
    if directive["substitution"]:
        return [_substitution(state, directive["substitution"], name, block, offset)]

    is_setting = name in _FIRST_LINE_IS_A_SETTING or name in _HOLD_CODE - _FIRST_LINE_IS_SHOWN
    result: list[nodes.Node] = []
    for text in shown_options if is_setting else [arguments, *shown_options]:
        inline = [nodes.Text(text)] if name in _HOLD_CODE else state.inline_text(text, offset)[0]
        result.append(nodes.paragraph("", "", *inline))
    content = block[content_start:]
    if name in _HOLD_CODE:
        return [*result, nodes.literal_block("", "\n".join(content).strip("\n"))]
    body = nodes.container()
    state.nested_parse(content, offset + content_start, body)
    if name in ("list-table", "flat-table"):
        return [*result, *map(_list_as_table, body.children)]
    return [*result, body]


def _split(block: StringList, *, is_code: bool) -> tuple[str, list[str], int]:
    """Return the arguments, the options' values that are shown, and where the content starts."""
    arguments = [block[0]] if block else []
    options: list[tuple[str, list[str]]] = []
    end = 1
    while end < len(block) and block[end]:
        if option := _OPTION.match(block[end].lstrip()):
            options.append((option["name"], [option["value"]]))
        elif options and block[end].startswith(" "):
            options[-1][1].append(block[end].strip())
        elif options or is_code or not block[0]:
            break
        else:
            arguments.append(block[end].strip())
        end += 1
    # A function's `:param x:` or `:returns:` is text, even with no blank line before it.
    shown = [
        " ".join(lines)
        for name, lines in options
        if name in _SHOWN_OPTIONS or " " in name or name.startswith("return")
    ]
    return "\n".join(arguments), shown, end


def _substitution(state: Any, name: str, kind: str, block: StringList, offset: int) -> nodes.Node:
    definition = nodes.substitution_definition(names=[name])
    if kind == "replace":
        definition.extend(state.inline_text("\n".join(block).strip(), offset)[0])
    elif kind == "unicode" and block:
        codes = re.findall(r"(?i)(?:U\+|0x)([0-9a-f]{2,5})\b", block[0])
        definition += nodes.Text("".join(chr(int(code, 16)) for code in codes))
    return definition


def _list_as_table(rows: nodes.Node) -> nodes.Node:
    """A list table is a list of rows, each of which holds a list of cells."""
    if not isinstance(rows, nodes.bullet_list):
        return rows
    table = nodes.table()
    for item in rows.children:
        is_row = len(item.children) == 1 and isinstance(item.children[0], nodes.bullet_list)
        table += nodes.row("", *(item.children[0].children if is_row else [item]))
    return table
