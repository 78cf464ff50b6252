"""Reduces a workbook's styles to their number formats, which tell dates from numbers.

openpyxl refuses a whole workbook for one font, fill or colour that it does not expect.
"""

from xml.etree import ElementTree

from openpyxl.xml.constants import SHEET_MAIN_NS


def only_number_formats(styles: bytes) -> bytes:
    stored = ElementTree.fromstring(styles)
    reduced = ElementTree.Element("styleSheet", xmlns=SHEET_MAIN_NS)
    formats = ElementTree.SubElement(reduced, "numFmts")
    for number_format in stored.iterfind("{*}numFmts/{*}numFmt"):
        settings = {name: number_format.get(name, "") for name in ("numFmtId", "formatCode")}
        ElementTree.SubElement(formats, "numFmt", settings)
    cell_styles = ElementTree.SubElement(reduced, "cellXfs")
    for entry in stored.iterfind("{*}cellXfs/*"):
        # Some programs wrap a style, to give it in a new form and an old one.
        style = next(entry.iterfind(".//{*}xf"), entry)
        ElementTree.SubElement(cell_styles, "xf", numFmtId=style.get("numFmtId", "0"))
    content: bytes = ElementTree.tostring(reduced)
    return content
