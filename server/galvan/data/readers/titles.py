"""Tells a title that an author gave from one that a program or a template left behind."""

import re

_LONGEST_LEFTOVER = 300
_DEFAULT_NAMES = (
    "untitled( document| presentation)?|no title|title|unknown|unnamed|none|null|about:blank"
    "|(new )?(microsoft )?(word )?document|dokument|documento|book|sheet|layout|print"
    "|presentation( title)?|präsentation|présentation|presentación|presentazione"
    "|slide|no slide title|folie|diapositive|diapositiva|слайд|幻灯片|スライド"
    "|sans titre|sin título|senza titolo|sem título|ohne titel|unbenannt|naamloos|无标题|無題"
)
_FILE_ENDINGS = (
    "do[ct][xm]?|p[po]t[xm]?|xls[xm]?|od[tpsg]|rtf|txt|pdf|e?ps|dvi|tex|indd|qx[dp]|pmd|p65|fm"
    "|ai|cdr|psd|pub|vsdx?|wpd|dwg|pages|html?|xml|tmp|jpe?g|png|tiff?"
)
_LEFTOVER = re.compile(
    rf"[(\[<]?({_DEFAULT_NAMES})[ _-]?\d*[)\]>]?"
    r"|microsoft (office )?(word|powerpoint|excel|visio) - .*"
    # These are PowerPoint's default title in its languages.
    r"|powerpoint[ -](pr[eä][sz]ent\w+|演示文稿|簡報|プレゼンテーション|프레젠테이션)"
    r"|(pr[eé][sz]ent|apresent|презент)\w+ ((de|do|di|standard di|programu) )?powerpoint"
    rf"|.*\.({_FILE_ENDINGS})"
    r"|([a-z]:\\|\\\\|file:).*"
    r"|(.* )?template"
    r"|[\W_]*",
    re.IGNORECASE,
)
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")


def one_line(text: str) -> str:
    """Return the text with single spaces, and no control characters."""
    return " ".join(_NOT_TEXT.sub(" ", text).split())


def given_title(title: str | None) -> str | None:
    """Return the title from a file's properties, unless nobody chose it."""
    title = one_line(title or "")
    if len(title) <= _LONGEST_LEFTOVER and _LEFTOVER.fullmatch(title):
        return None
    return title
