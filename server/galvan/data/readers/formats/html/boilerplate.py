"""Finds a page's menus, sidebars and footers, by their tags, their roles and their usual names."""

import re
from collections.abc import Iterable
from itertools import filterfalse

from selectolax.lexbor import LexborHTMLParser, LexborNode

_MAIN = "main, [role=main]"
_ROLES = ("navigation", "menu", "menubar", "search", "complementary", "contentinfo")
_SKIP_LINK = "a[href^='#'][class*=skip i]"
_MARKED = ", ".join(["nav, menu, search", _SKIP_LINK, *(f"[role~={role} i]" for role in _ROLES)])
# Inside these, an aside or a footer belongs to the text: a footnote, or a quotation's source.
_PARTS_OF_TEXT = "article, section, blockquote, figure"
_CALLOUT = re.compile("note|tip|warning|caution|admonition|callout", re.IGNORECASE)
# The whole of a class or an id must match, since "has-sidebar" is what holds the text.
_USUAL_NAME = re.compile(
    r"(?:(?:site|page|main|top|side|left|right|global|primary)[-_]?)?"
    r"(?:nav|navbar|navigation|menu|menubar|breadcrumbs?|side[-_]?bar|footer)"
    r"(?:[-_]?(?:left|right|top|bottom|links))?"
    r"|cookie[-_]?(?:banner|bar|consent|notice)",
    re.IGNORECASE,
)
# Site generators give these names to tables of contents, to links to the next page, and to pop-ups.
_GENERATED = (
    "div.toc, div.toctree-wrapper, div.contents.local, div.navheader, div.navfooter, "
    "div.modal, [role=dialog i]"
)
_FURNITURE = (
    "a.headerlink, a.viewcode-link, a.viewcode-back, .linenos, .lineno, "
    r"span[role=doc-pagebreak], span[epub\:type=pagebreak]"
)
_PERMALINK_SIGNS = {"¶", "#", "§", "🔗", "\u200b"}


def find_boilerplate(page: LexborHTMLParser) -> set[int]:
    """Return the `mem_id` of each element that is around the page's text, and no part of it."""
    mains = page.css(_MAIN)
    in_content = _descendants(page.css(f"{_MAIN}, article"))
    parts = page.css(_PARTS_OF_TEXT)
    if mains:  # Then a section elsewhere is only layout.
        parts = [node for node in parts if node.mem_id in in_content]
    in_text = _descendants(parts)

    marked = _ids(page.css(_MARKED))
    beside_text = _ids(page.css("footer")) | _ids(filterfalse(_is_callout, page.css("aside")))
    headers = _ids(page.css("header, [role=banner], #header, #masthead, .site-header"))
    containers = page.css("div, ul, ol, p, table, td")
    by_class = _ids(node for node in containers if _has_usual_name(node, "class"))
    # In the content, an id is more often made from a heading, such as "Navigation".
    by_id = _ids(node for node in containers if _has_usual_name(node, "id"))
    likely = by_class | ((headers | by_id) - in_content)
    # With no link in it, a header holds the page's own title, and a menu may be a restaurant's.
    menus = _ids(page.css(".menu, #menu"))
    likely -= (headers | menus) - ancestors(page.css("a[href]"))
    holding_text = ancestors(page.css("h1, article"))
    likely -= holding_text
    marked |= _ids(page.css(_GENERATED)) - holding_text
    # An end tag that is missing can leave the whole text inside a menu.
    return (marked | ((beside_text | likely) - in_text)) - ancestors(mains)


def find_page_furniture(page: LexborHTMLParser) -> set[int]:
    """Return the `mem_id` of what generators add inside the text, such as line numbers."""
    permalinks = filter(_is_only_a_sign, page.css('a[href*="#"]'))
    return _ids(permalinks) | _ids(page.css(_FURNITURE))


def _is_only_a_sign(link: LexborNode) -> bool:
    content = link.first_child
    if content is None or content.next is not None:
        return False
    return (content.text_content or "").strip() in _PERMALINK_SIGNS


def _ids(nodes: Iterable[LexborNode]) -> set[int]:
    return {node.mem_id for node in nodes}


def _is_callout(node: LexborNode) -> bool:
    attributes = node.attributes
    return bool(_CALLOUT.search(f"{attributes.get('class')} {attributes.get('role')}"))


def _has_usual_name(node: LexborNode, attribute: str) -> bool:
    return any(map(_USUAL_NAME.fullmatch, (node.attrs.get(attribute) or "").split()))


def ancestors(nodes: Iterable[LexborNode]) -> set[int]:
    found: set[int] = set()
    for node in nodes:
        parent = node.parent
        while parent is not None and parent.mem_id not in found:
            found.add(parent.mem_id)
            parent = parent.parent
    return found


def _descendants(nodes: Iterable[LexborNode]) -> set[int]:
    """The nodes come in the page's order, so one that is inside another has been seen."""
    found: set[int] = set()
    for node in nodes:
        if node.mem_id not in found:
            found.update(descendant.mem_id for descendant in node.traverse())
    return found
