"""Fonts that draw signs in place of letters. In the font Symbol, "5 mg" shows as "5 μg"."""

_PRIVATE_USE = 0xF000  # Office may add this to such a font's codes.

_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?", 0x20)),
    **dict(enumerate("≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x40)),
    **dict(enumerate("‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x60)),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…", 0xA0)),
    **dict(enumerate("ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xC0)),
    0xF1: "〉",
    0xF2: "∫",
}
# These are the ticks, boxes and arrows that people type. The rest of the font is pictures.
_WINGDINGS = dict(zip(b"\x6f\xa8\xdf\xe0\xe7\xe8\xfb\xfc\xfd\xfe", "☐☐←→←→✗✓☒☑", strict=True))
_TABLES = {
    font: signs | {_PRIVATE_USE + code: sign for code, sign in signs.items()}
    for font, signs in {"Symbol": _SYMBOL, "Wingdings": _WINGDINGS}.items()
}


def shown_in(font: str | None, text: str) -> str:
    return text.translate(_TABLES[font]) if font in _TABLES else text


def sign_of(font: str | None, code: str) -> str:
    """Return the sign that was inserted as this hexadecimal code, or nothing for a picture."""
    return _TABLES.get(font or "", {}).get(int(code, 16), "")


def with_private_codes_shown(font: str | None, text: str) -> str:
    """PowerPoint uses such a font only for the private codes, and another for the other letters."""
    if font not in _TABLES:
        return text
    return "".join(shown_in(font, each) if ord(each) >= _PRIVATE_USE else each for each in text)
