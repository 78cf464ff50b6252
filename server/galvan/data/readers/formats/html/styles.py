"""The little of CSS that decides whether text is shown, and where lines and words end."""

import re
from collections.abc import Mapping

from selectolax.lexbor import LexborHTMLParser

Attributes = Mapping[str, str | None]

# These follow the default style sheet of the HTML Standard. Any other element is inline. `rt` is a
# pronunciation guide, which would break up its word, and struck-out text is no part of the next.
_TAGS_BY_DISPLAY = {
    "none": "datalist head noembed noframes noscript rp rt script style template title",
    "block": "address article aside blockquote br caption center dd details dialog dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing "
    "main menu nav ol optgroup option p plaintext pre search section summary table tr ul xmp",
    "inline-block": "audio button canvas del embed iframe img input marquee math meter mtd object "
    "progress s select strike svg td textarea th video",
}
_DISPLAYS = {tag: display for display, tags in _TAGS_BY_DISPLAY.items() for tag in tags.split()}

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_TEXT_BEFORE_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_CLASS_OR_ID = re.compile(r"[.#][\w-]++")


def declarations(css: str | None) -> dict[str, str]:
    """Return the properties of a `style` attribute or of a rule, with their values."""
    properties = {}
    for declaration in _COMMENT.sub("", css or "").lower().split(";"):
        name, _, value = declaration.partition(":")
        properties[name.strip()] = value.partition("!")[0].strip()
    return properties


def hidden_selectors(page: LexborHTMLParser) -> set[str]:
    """Return the classes and ids, as in ".ad", that the page's own style sheets always hide.

    One that any rule shows again is left out: it is a tab or a fold, which a reader can open.
    """
    hidden: set[str] = set()
    shown: set[str] = set()
    for sheet in page.css("style"):
        is_for_screens = sheet.attributes.get("media") in (None, "", "all", "screen")
        open_rules: list[str] = []
        for match in _TEXT_BEFORE_BRACE.finditer(_COMMENT.sub("", sheet.text())):
            text, brace = match.groups()
            if brace == "{":
                open_rules.append(text.rpartition(";")[2])
            elif open_rules:
                selectors = open_rules.pop()
                display = declarations(text).get("display")
                if display not in (None, "none"):
                    shown.update(_CLASS_OR_ID.findall(selectors))
                elif display and is_for_screens and not open_rules:
                    hidden.update(selector.strip() for selector in selectors.split(","))
    return set(filter(_CLASS_OR_ID.fullmatch, hidden)) - shown


def display_of(tag: str, attributes: Attributes, style: dict[str, str], hidden: set[str]) -> str:
    """Return an element's `display`. `style` is its own, and `hidden` the page's selectors."""
    default = _DISPLAYS.get(tag, "inline")
    if default == "none":
        return default
    if attributes.get("role") == "tabpanel":  # However it is hidden, a reader can open it.
        return "block"
    if own := style.get("display"):
        return own
    if "hidden" in attributes and attributes["hidden"] != "until-found":
        return "none"
    if (tag == "dialog" or "popover" in attributes) and "open" not in attributes:
        return "none"
    if hidden:
        classes = (f".{name}" for name in (attributes.get("class") or "").split())
        if f"#{attributes.get('id') or ''}" in hidden or not hidden.isdisjoint(classes):
            return "none"
    return default
