"""What a glyph's code stands for where its font does not say, which is common in files from TeX."""

import re
import unicodedata

_MATH_SYMBOLS = (
    "−·×∗÷⋄±∓⊕⊖⊗⊘⊙◯∘•≍≡⊆⊇≤≥⪯⪰∼≈⊂⊃≪≫≺≻←→↑↓↔↗↘≃⇐⇒⇑⇓⇔↖↙∝′∞∈∋△▽/ ∀∃¬∅ℜℑ⊤⊥"
    "ℵABCDEFGHIJKLMNOPQRSTUVWXYZ∪∩⊎∧∨⊢⊣⌊⌋⌈⌉{}⟨⟩|‖↕⇕\\≀√∐∇∫⊔⊓⊑⊒§†‡¶♣♢♡♠"
)
_MATH_LETTERS = (
    "ΓΔΘΛΞΠΣΥΦΨΩαβγδϵζηθικλμνξπρστυϕχψωεϑϖϱςφ↼↽⇀⇁  ▷◁0123456789.,</>⋆"
    "∂ABCDEFGHIJKLMNOPQRSTUVWXYZ♭♮♯⌣⌢ℓabcdefghijklmnopqrstuvwxyzıȷ℘  "
)
# The spaces stand for the parts from which tall brackets are built.
_LARGE_SYMBOLS = (
    "()[]⌊⌋⌈⌉{}⟨⟩|‖/\\()()[]⌊⌋⌈⌉{}⟨⟩/\\()[]⌊⌋⌈⌉{}⟨⟩/\\/\\                "
    "    ⟨⟩⊔⊔∮∮⊙⊙⊕⊕⊗⊗∑∏∫∪∩⊎∧∨∑∏∫∪∩⊎∧∨∐∐      []⌊⌋⌈⌉{}√√√√√           "
)
_MATH_FONTS = {
    re.compile(r"CMB?SY\d|LMMathSymbols|[tp]xsy\b", re.IGNORECASE): _MATH_SYMBOLS,
    re.compile(r"CMMIB?\d|LMMathItalic", re.IGNORECASE): _MATH_LETTERS,
    re.compile(r"CMEX\d|LMMathExtension|[tp]xex\b", re.IGNORECASE): _LARGE_SYMBOLS,
}

# TeX has two encodings for text, OT1 and T1. Where they differ, the likelier meaning is taken.
_LIGATURES = dict(
    zip(
        "\x0b\x0c\x0d\x0e\x0f\x1b\x1c\x1d\x1e\x1f",
        ["ff", "fi", "fl", "ffi", "ffl"] * 2,
        strict=True,
    )
)
_OTHER_CODES = dict(zip("\x10\x11\x12\x13\x14\x15\x16\x19\x88\xff", "“”„«»–—ß•ß", strict=True))

ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛\x12\x13\x14\x18\x7f",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
        "\u0300\u0301\u030c\u0327\u0308",
        strict=True,
    )
)
"""TeX draws an accent as a glyph of its own, over its letter. This gives the combining form."""

_USUAL_CHARACTER = re.compile(r"[ -~\xa0-\xff\u2010-\u203a\u3000-\u30ff\u4e00-\u9fff]")
_ENOUGH_LETTERS = 20


def math_symbol(font_name: str, code: str) -> str | None:
    """Return None if this is not one of TeX's fonts for mathematics."""
    for pattern, symbols in _MATH_FONTS.items():
        if pattern.search(font_name):
            return symbols[ord(code) : ord(code) + 1].strip()
    return None


def text_symbol(code: str, *, is_in_word: bool) -> str:
    if code in _LIGATURES and is_in_word:
        return _LIGATURES[code]
    if code in _OTHER_CODES:
        return _OTHER_CODES[code]
    return (
        "" if unicodedata.category(code) in ("Cc", "Co", "Cs", "Cn") or code == "\ufffd" else code
    )


def reads_as_text(codes: str) -> bool:
    """Whether the codes are those of the letters drawn, and not only the numbers of glyphs."""
    if sum(map(codes.count, "aeiou")) > 0.12 * len(codes):
        return True
    letters = re.findall("[a-z]", codes.lower())
    vowels = sum(letter in "aeiou" for letter in letters)
    if len(letters) >= _ENOUGH_LETTERS and vowels < 0.22 * len(letters):
        return False
    usual = len(_USUAL_CHARACTER.findall(codes))
    return usual > 0.92 * len(codes) and sum(map(str.isalnum, codes)) > 0.5 * len(codes)
