"""What a Word document's styles and lists make of a paragraph."""

import re
from dataclasses import dataclass, replace

from docx.oxml.ns import nsmap

from galvan.data.readers.formats.office.package import Element

W = f"{{{nsmap['w']}}}"

_LEVELS = 9
_MAX_INHERITANCE = 20
_MAX_LABEL_CHARACTERS = 100
_HEADING_NAME = re.compile(r"heading [1-9]|title")
_ROMAN_DIGITS = (
    ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"),
    ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
)


def setting(element: Element, *path: str) -> str | None:
    """Return the value of the element at this path. One that states no value means "on"."""
    for name in path:
        if element is None:
            return None
        element = next(element.iterchildren(W + name), None)
    return None if element is None else str(element.get(f"{W}val", "on"))


def is_on(value: str | None) -> bool:
    return value in ("on", "1", "true")


def _integer(value: str | None, default: int) -> int:
    return int(value) if value and value.isdecimal() and len(value) < 10 else default


@dataclass(frozen=True, kw_only=True)
class Style:
    name: str = ""
    is_heading: bool = False
    is_hidden: bool = False
    list_id: str | None = None
    list_level: int = 0

    def changed_by(self, element: Element) -> "Style":
        """Apply the settings of a paragraph, or of a style that is based on this one."""
        properties = next(element.iterchildren(f"{W}pPr"), None)
        if properties is None:
            return self
        outline_level = _integer(setting(properties, "outlineLvl"), -1)
        list_level = _integer(setting(properties, "numPr", "ilvl"), self.list_level)
        return replace(
            self,
            is_heading=self.is_heading if outline_level < 0 else outline_level < _LEVELS,
            list_id=setting(properties, "numPr", "numId") or self.list_id,
            list_level=min(list_level, _LEVELS - 1),
        )


class Styles:
    def __init__(self, root: Element) -> None:
        self._elements = {style.get(f"{W}styleId"): style for style in root.iter(f"{W}style")}
        self._styles: dict[str | None, Style] = {None: Style()}

    def get(self, style_id: str | None, depth: int = 0) -> Style:
        if style_id not in self._styles:
            element = self._elements.get(style_id)
            if element is None or depth == _MAX_INHERITANCE:
                return self._styles[None]
            base = self.get(setting(element, "basedOn"), depth + 1)
            # Word stores the names of its own styles in English, whatever language it shows.
            name = (setting(element, "name") or "").lower()
            hidden = setting(element, "rPr", "vanish")
            self._styles[style_id] = replace(
                base,
                name=name,
                is_heading=base.is_heading or bool(_HEADING_NAME.fullmatch(name)),
                is_hidden=base.is_hidden if hidden is None else is_on(hidden),
            ).changed_by(element)
        return self._styles[style_id]


@dataclass(frozen=True, kw_only=True)
class _Level:
    start: int = 1
    number_format: str = "bullet"
    pattern: str = ""
    """Such as "%1.%2", where %1 stands for the number of the first level."""


class Lists:
    """Counts the items of each list, since a file stores no item's number."""

    def __init__(self, root: Element) -> None:
        definitions = {
            definition.get(f"{W}abstractNumId"): _levels(definition)
            for definition in root.iter(f"{W}abstractNum")
        }
        self._lists: dict[str | None, tuple[str | None, dict[int, _Level]]] = {}
        self._restarts: dict[tuple[str | None, int], int] = {}
        self._counts: dict[str | None, dict[int, int]] = {}
        """Lists with one definition count on from each other, unless one of them restarts."""
        for instance in root.iter(f"{W}num"):
            list_id = instance.get(f"{W}numId")
            definition_id = setting(instance, "abstractNumId")
            levels = definitions.get(definition_id, {}) | _levels(instance)
            self._lists[list_id] = (definition_id, levels)
            for override in instance.iter(f"{W}lvlOverride"):
                if start := setting(override, "startOverride"):
                    depth = _integer(override.get(f"{W}ilvl"), 0)
                    self._restarts[list_id, depth] = _integer(start, 1)

    def next_label(self, style: Style) -> str:
        """Return the bullet or the number of the next paragraph, if it is an item of a list."""
        if style.list_id not in self._lists:
            return ""
        definition_id, levels = self._lists[style.list_id]
        depth = style.list_level
        level = levels.get(depth, _Level())
        before = self._counts.get(definition_id, {})
        counts = {outer: count for outer, count in before.items() if outer < depth}
        following = before.get(depth, level.start - 1) + 1
        counts[depth] = self._restarts.pop((style.list_id, depth), following)
        self._counts[definition_id] = counts
        if level.number_format == "bullet":
            return "-"

        def number(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            shown = levels.get(index, _Level())
            return _formatted(counts.get(index, shown.start), shown.number_format)

        return re.sub(r"%([1-9])", number, level.pattern).strip()


def _levels(definition: Element) -> dict[int, _Level]:
    return {
        min(_integer(level.get(f"{W}ilvl"), 0), _LEVELS): _Level(
            start=_integer(setting(level, "start"), 0),
            number_format=setting(level, "numFmt") or "decimal",
            pattern=(setting(level, "lvlText") or "")[:_MAX_LABEL_CHARACTERS],
        )
        for level in definition.iter(f"{W}lvl")
    }


def _formatted(count: int, number_format: str) -> str:
    if number_format == "none":
        return ""
    if number_format.endswith("Letter") and 0 < count < 100:
        repeats, letter = divmod(count - 1, 26)
        text = chr(ord("a") + letter) * (repeats + 1)
    elif number_format.endswith("Roman") and 0 < count < 100:
        text = _ROMAN_DIGITS[0][count // 10] + _ROMAN_DIGITS[1][count % 10]
    else:
        text = str(count)
    return text.upper() if number_format.startswith("upper") else text
