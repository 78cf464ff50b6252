"""Small files that could cost a reader far more than their size, and damaged ones.

The tests and benchmarks/fuzz_readers.py share them. A name ends as its file's name must.
"""

import gzip
import io
import json
import zipfile
import zlib

import docx
import numpy as np
import openpyxl
import pptx
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

from galvan.errors import InvalidInputError
from galvan.indexing.readers import Found, SeenIds, Source
from tests.data.readers.markup_files import epub, notebook

SHEET_NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
WORD_NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
STRINGS_PART = (
    '<Override PartName="/xl/sharedStrings.xml" ContentType="application/vnd.openxmlformats-'
    'officedocument.spreadsheetml.sharedStrings+xml"/></Types>'
)


def outcome(path):
    """Return the number of documents, the number of rejections, and the first message."""
    documents = 0
    rejections = 0
    message = None
    try:
        with SeenIds() as seen:
            for item in Source(path, on_note=lambda _: None).read(seen):
                if isinstance(item, Found):
                    documents += 1
                else:
                    rejections += 1
                    message = message or item.reason
    except InvalidInputError as error:
        message = error.rejected.reason
    return documents, rejections, message


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def numbered(template, count, start=0):
    return "".join(template.replace("#", str(n)) for n in range(start, start + count))


def workbook(rows, strings=(), doctype="", method=zipfile.ZIP_DEFLATED, merges=""):
    """Return a workbook whose sheet has this XML under a header. Shared string 0 is "text"."""
    empty = io.BytesIO()
    openpyxl.Workbook().save(empty)
    with zipfile.ZipFile(empty) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", STRINGS_PART)
    items = "".join(f"<si><t>{text}</t></si>" for text in ("text", *strings))
    parts["xl/sharedStrings.xml"] = f"{doctype}<sst {SHEET_NAMESPACE}>{items}</sst>"
    if not rows.startswith('<row r="1">'):
        rows = '<row r="1"><c t="s"><v>0</v></c></row>' + rows
    body = f"<sheetData>{rows}</sheetData><mergeCells>{merges}</mergeCells>"
    sheet = f"<worksheet {SHEET_NAMESPACE}>{body}</worksheet>"
    parts["xl/worksheets/sheet1.xml"] = sheet
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def binary_workbook(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for line, row in enumerate([["text", "n"], *rows]):
        for column, value in enumerate(row):
            sheet.write(line, column, value)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def wide_header(count):
    return f'<row r="1"><c t="s"><v>0</v></c>{numbered("<c><v>#</v></c>", count)}</row>'


def parquet(columns, **options):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content, compression="zstd", **options)
    return content.getvalue()


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def dictionary_parquet(columns):
    """Return a file that reads back as plain texts, although each is stored once."""
    return parquet(columns, store_schema=False, dictionary_pagesize_limit=1 << 30)


def pdf(drawing, pages=1):
    """Return a PDF whose pages all share one compressed stream."""
    stream = zlib.compress(drawing.encode())
    page = "<</Type/Page/Parent 2 0 R/Contents 3 0 R/Resources<</Font<</F 4 0 R>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {pages}/Kids[{numbered('# 0 R ', pages, 5)}]>>".encode(),
        b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *[page.encode()] * pages,
    ]
    content = bytearray(b"%PDF-1.4\n")
    table = b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(content)
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF"
    return bytes(content + table + trailer % (len(objects) + 1, len(content)))


def word_file(body):
    """Return a Word document with this XML, in which tags need no prefix."""
    empty = io.BytesIO()
    docx.Document().save(empty)
    content = io.BytesIO()
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(content, "w") as new:
        for name in ("[Content_Types].xml", "_rels/.rels"):
            new.writestr(name, old.read(name))
        document = f"<document {WORD_NAMESPACE}><body>{body}</body></document>"
        new.writestr("word/document.xml", document)
    return content.getvalue()


def slides():
    presentation = pptx.Presentation()
    presentation.slides.add_slide(presentation.slide_layouts[1]).shapes.title.text = "a"
    content = io.BytesIO()
    presentation.save(content)
    return content.getvalue()


def gzipped(piece, megabytes, start=b""):
    """Return many gzip members end to end, which is far quicker than compressing them all."""
    return gzip.compress(start) + gzip.compress(piece * ((1 << 20) // len(piece))) * megabytes


GROWING = {
    "open-quotes.csv": lambda n: "id,size,text\n" + '1,24","wide\n' * n,
    "open-quotes.tsv": lambda n: "id\tsize\ttext\n" + numbered('#\t24"\t"wide\n', n),
    "paired-quotes.tsv": lambda n: 'id\ttext\na\t"a\n' + numbered('#\t""b\n', n) + 'z\tc"\n',
    "wide.csv": lambda n: f"text{numbered(',c#', n // 3)}\n" + numbered("a#\n", n),
    "same-names.csv": lambda n: "text" + ",a" * (n // 3) + "\na",
    "long-cell.csv": lambda n: 'text\n"' + 'a ""b"",\n' * 10 * n + '"',
    "digits.csv": lambda n: "text,n\na," + "1," * 10 * n,
    "escapes.json": lambda n: json.dumps([{"text": '\\"a' * 50 * n}]),
    "one-line.json": lambda n: "[" + numbered('{"text":"a#"},', n) + "]",
    "one-line.jsonl": lambda n: "[" + numbered('{"text":"a#"},', n) + "]",
    "spaces.json": lambda n: '[{"text": "a"}' + " " * 20 * n + "]",
    "members.json": lambda n: "{" + numbered('"k#":[1],', n) + '"rows":[{"text":"a"}]}',
    "new-keys.jsonl": lambda n: numbered('{"text":"a","k#":"1"}\n', n),
    "same-key.jsonl": lambda n: "{" + '"text":"a",' * 10 * n + '"n":1}',
    "spaces.md": lambda n: "# a" + " " * n + "b",
    "rules.md": lambda n: "---\n" + " \n---\n" * n,
    "lists.md": lambda n: "- a\n  - b\n\n" * (n // 10),
    "broken-quotes.md": lambda n: "> # a\nb\n" * n,
    "deep.md": lambda n: ("- " * 50 + "a\n") * (n // 10),
    "tables.md": lambda n: (
        ("a|" * 200 + "\n" + "-|" * 200 + "\n" + "a\n" * 300 + "\n") * (n // 400)
    ),
    "links.md": lambda n: ("# " + "[a](" * 200 + "\n") * (n // 400),
    "keys.md": lambda n: f"---\n{numbered('k#: [a]' + chr(10), n // 10)}---\na",
    "dots.md": lambda n: "+++\n" + "a." * n + "a = 1\n+++\na",
    "open-tags.mdx": lambda n: "<A b={ <A b=' " * n,
    "open-braces.mdx": lambda n: "{\nexport const a = (\n<!--\n" * (n // 4),
    "quotes.mdx": lambda n: "<A b={" + ' \\" ``` $$' * n + "}>a",
    "ticks.mdx": lambda n: "``a " * n + "$$" + " " * n + "\n " * n + "a",
    "sections.rst": lambda n: "Head\n====\n\n- a\n\n" * (n // 10),
    "stars.rst": lambda n: "*a `b " * n,
    "word.rst": lambda n: "a-" * (n // 10),
    "directives.rst": lambda n: ".. note:: a\n\nb\n\n" * (n // 10),
    "grid.rst": lambda n: "+-+-+\n" + "|a|b|\n+-+-+\n" * (n // 20),
    "cells.ipynb": lambda n: notebook(*[("markdown", "# a"), ("code", "b")] * (n // 2)),
    "chapters.epub": lambda n: epub({f"{number}.xhtml": "a" for number in range(n // 10)}),
    "paragraphs.html": lambda n: "<p>a line" * n,
    "items.html": lambda n: "<ul>" + "<li><a href=x>a line" * n,
    "cells.html": lambda n: "<table>" + "<tr><td><font size=2>a<td>b" * n,
    "options.html": lambda n: "<select>" + "<option selected>a" * n,
    "script.html": lambda n: "<script>" + "if(i<n)a+='<div>';" * 10 * n + "</script>a",
    "comment.html": lambda n: "<!--" + "<div>" * 10 * n + "-->a",
    "rules.html": lambda n: (
        f"<style>{numbered('.c#{display:none}', n)}</style>" + "<p class=a>a" * n
    ),
    "wide.xlsx": lambda n: workbook(
        wide_header(n // 3) + numbered("<row><c><v>#</v></c></row>", n)
    ),
    "far-cells.xlsx": lambda n: workbook(numbered('<row><c><v>#</v></c><c r="XFD1"/></row>', n)),
    "far-values.xlsx": lambda n: workbook('<row><c r="XFD1"><v>1</v></c></row>' * n),
    "merges.xlsx": lambda n: workbook(
        wide_header(2) + "<row><c><v>1</v></c><c><v>2</v></c></row>" * n,
        merges=numbered('<mergeCell ref="B#:C#"/>', n, 2),
    ),
    "rows.xls": lambda n: binary_workbook([f"a{row}", row] for row in range(n)),
    "categories.parquet": lambda n: parquet(
        {"text": pa.array([f"{row} " * 100 for row in range(n)]).dictionary_encode()}
    ),
    "long-texts.parquet": lambda n: parquet(
        {"text": [np.random.default_rng(row).bytes(1000).hex() for row in range(n)]}
    ),
    "row-groups.parquet": lambda n: parquet({"text": range(n // 10)}, row_group_size=1),
    "lines.pdf": lambda n: pdf("BT /F 9 Tf " + "(a line) Tj 0 -9 Td " * n + "ET"),
    "pages.pdf": lambda n: pdf("BT /F 9 Tf (a line) Tj ET", pages=n // 10),
    "hyphens.pdf": lambda n: pdf("BT /F 9 Tf " + "(ab-) Tj 0 -9 Td " * n + "ET"),
    "columns.pdf": lambda n: pdf(
        "BT /F 9 Tf " + "(a line of a column) Tj 99 0 Td (and the one beside) Tj -99 -9 Td " * n
    ),
    "paragraphs.docx": lambda n: word_file("<p><r><t>a line</t></r></p>" * n),
    "cells.docx": lambda n: word_file(
        f"<tbl><tr>{'<tc><p><r><t>a</t></r></p></tc>' * n}</tr></tbl>"
    ),
}
"""Each takes a size of up to 48,000, and must be read in linear time."""

EXPANDS = "expands to over 200 times its size"
ROW_LIMIT = "over the limit of 32,000,000 characters or 1,000,000 values"
NESTED = "5,000 elements inside one another"

PAST_A_LIMIT = {
    "letters.txt.gz": (lambda: gzipped(b"a", 1000), EXPANDS),
    "rows.jsonl.gz": (lambda: gzipped(b'{"text": "a"}\n', 1000), EXPANDS),
    "rows.csv.gz": (lambda: gzipped(b"a\n", 1000, b"text\n"), EXPANDS),
    "book.txt": (lambda: b"word " * 14_000_000, "64 MB for one document"),
    "line.jsonl": (lambda: b'{"text": "%s"}' % (b"a" * 32_000_000), ROW_LIMIT),
    "line.csv": (lambda: b"text\n" + b"a" * 32_000_001, ROW_LIMIT),
    "text.json": (lambda: b'[{"text": "' + b"a" * 33_000_000, "32,000,000 characters"),
    "lists.jsonl": (lambda: b'{"text": "a", "x": [%s1]}' % (b"[]," * 6_000_000), ROW_LIMIT),
    "lists.json": (lambda: b'[{"text": "a", "x": [%s1]}]' % (b"[]," * 1_000_000), ROW_LIMIT),
    "lists.tsv": (lambda: b'text\tmetadata\na\t{"x": [%s1]}' % (b"[]," * 6_000_000), ROW_LIMIT),
    "cells.csv": (lambda: b"text\n" + b"ab," * 6_000_000, ROW_LIMIT),
    "nested.json": (lambda: b"[" * 100_000, "nested over the limit of 500"),
    "blank.json": (lambda: b"[" + b" " * 2_000_000, "1,000,000 characters with no comma"),
    "columns.csv": (lambda: "text" + numbered(",c#", 16_384) + "\na", "16,384 columns"),
    "name.csv": (lambda: "text," + "n" * 5000 + "\na,1", "4,096 characters"),
    "far-row.xlsx": (lambda: workbook('<row r="2000000000"><c/></row>'), "1,048,576 rows"),
    "far-column.xlsx": (lambda: workbook('<row><c r="ZZZ2"/></row>'), "16,384 columns"),
    "zip.xlsx": (lambda: workbook(" " * 40_000_000), EXPANDS),
    "bzip2.xlsx": (lambda: workbook("", method=zipfile.ZIP_BZIP2), "other than deflate"),
    "shared-text.xlsx": (
        lambda: workbook('<row><c t="s"><v>1</v></c></row>' * 5000, ["a" * 1_000_000]),
        EXPANDS,
    ),
    "merged-text.xlsx": (
        lambda: workbook(
            wide_header(1) + '<row><c><v>1</v></c><c t="s"><v>1</v></c></row>' * 2,
            ["a" * 1_000_000],
            merges='<mergeCell ref="B2:XFD1048576"/>',
        ),
        EXPANDS,
    ),
    "shared-text.xls": (lambda: binary_workbook([["a" * 30_000]] * 5000), EXPANDS),
    "cells.xlsx": (
        lambda: workbook(f"<row>{'<c/>' * 1_000_000}</row>", method=zipfile.ZIP_STORED),
        "1,000,000 elements",
    ),
    "tag.xlsx": (lambda: workbook(f'<row a="{"a" * 20_000_000}"/>'), "tag is over the limit"),
    "entities.xlsx": (
        lambda: workbook("", ["&a;"], doctype='<!DOCTYPE sst [<!ENTITY a "a">]>'),
        "entities",
    ),
    "runs.parquet": (lambda: parquet({"text": repeated("a", 5_000_000)}), EXPANDS),
    "dictionary.parquet": (
        lambda: dictionary_parquet({"text": repeated("a" * 10_000_000, 1000)}),
        EXPANDS,
    ),
    "listed-dictionary.parquet": (
        lambda: dictionary_parquet(
            {"text": ["a"], "x": pa.ListArray.from_arrays([0, 9000], repeated("a" * 10**6, 9000))}
        ),
        EXPANDS,
    ),
    "page.parquet": (lambda: parquet({"text": ["a" * 40_000_000]}), EXPANDS),
    "shared-page.pdf": (lambda: pdf("BT /F 9 Tf " + "(a) Tj " * 100_000, pages=1000), EXPANDS),
    "values.ipynb": (lambda: b'{"cells": [%s{}]}' % (b"{}," * 1_000_000), "1,000,000 values"),
    "zip.epub": (lambda: epub({"a.xhtml": " " * 40_000_000}), EXPANDS),
    "divs.epub": (lambda: epub({"a.xhtml": "<div>" * 100_000}), NESTED),
    "stream.pdf": (lambda: pdf(" " * 100_000_000), EXPANDS),
    "long-page.pdf": (lambda: pdf("BT /F 9 Tf " + f"({'ab' * 5000}) Tj " * 101), "1,000,000 char"),
    "divs.html": (lambda: "<div>" * 1_000_000, NESTED),
    "utf-16.html": (lambda: ("<div>" * 1_000_000).encode("utf-16"), NESTED),
    "in-a-table.html": (lambda: "<table>" + "<div>" * 1_000_000, NESTED),
    "in-a-template.html": (lambda: "<template>" + "<div>" * 1_000_000, NESTED),
    "ignored-ends.html": (lambda: "<span><div></span></div>" * 200_000, NESTED),
    "drawing.html": (lambda: "<svg>" + "<g></x>" * 1_000_000, NESTED),
    "attributes.html": (lambda: f"<a{numbered(' data-name-#=x', 300_000)}>", "2,000 attributes"),
    "names.html": (lambda: numbered("</a#>", 500_000), "50,000 different names"),
    "copies.html": (
        lambda: "<p>" + numbered("<b a=#>", 2000) + "<p>a" * 100_000,
        "3,000,000 elements",
    ),
}
"""Each must be refused with a message that has these words."""


def clean_files():
    """Return a small, valid file of each format."""
    rows = [{"id": n, "text": f'é "{n}",\n', "day": "2024-01-31", "x": [1.5]} for n in range(4)]
    table = 'id,text,n,day\n1,"a,\n""b""",1.5,31/01/2024\n2,é,"1,234.5",1/2/2024\n'
    cells = numbered('<row r="#"><c t="s"><v>1</v></c><c><f>1+1</f><v>#</v></c></row>', 3, 2)
    return {
        "a.json": json.dumps({"count": 4, "rows": rows}, indent=1).encode(),
        "a.jsonl": "\n".join(map(json.dumps, rows)).encode(),
        "a.csv": table.encode(),
        "a.csv.gz": gzip.compress(table.encode(), mtime=0),
        "a.tsv": table.replace(",", "\t").encode(),
        "a.md": b"---\na: 1\n---\n# Title #\n\ntext\n===\n",
        "a.mdx": b"import A from 'a'\n\n# T\n\n<A b={{c: 1}} title='d'>\n```\ne\n```\n</A>",
        "a.rst": b"T\n==\n\n|a| :b:`c`\n\n.. |a| unicode:: U+A9\n.. list-table::\n   :a: b\n\n"
        b"   * - d\n\n+-+-+\n|e|f|\n+-+-+\n\n.. code:: c\n\n   g\n",
        "a.ipynb": notebook(("markdown", "# T"), ("code", "a", {"text": ["b"]})).encode(),
        "a.epub": epub({"a.xhtml": "<h1>T</h1><p>a</p>"}),
        "a.html": b'<meta charset="koi8-r"><title>T</title><style>.a{display:none}</style><nav>'
        b'<a href=x>m</a></nav><main><p class=a style="color:red">b<table><tr><td>c</table></main>',
        "a.xlsx": workbook(wide_header(1) + cells, ["a"], method=zipfile.ZIP_STORED),
        "a.xls": binary_workbook([["é", 1.5], ["b", True]]),
        "a.parquet": parquet(pa.Table.from_pylist(rows)),
        "a.pdf": pdf("BT /F 9 Tf (a line) Tj ET", pages=2),
        "a.docx": word_file("<p><r><t>a</t></r></p><tbl><tr><tc><p/></tc></tr></tbl>"),
        "a.pptx": slides(),
    }


PIECES = (b'"', b",", b"\n", b"\r", b"\t", b"[", b"]", b"{", b"}", b"\\", b"<", b">", b"\0", b"-")
PIECES += (b"\x1b[2J", b"\xff", b"\\ud800", b"9" * 30, b"1e999", b"NaN", b"text", b"null", b"<!--")


def damaged(content, random):
    """Return the content after a few random edits. In an archive, they go into one of its parts."""
    if content.startswith(b"PK") and random.random() < 0.8:
        result = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
            chosen = random.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
            for name in old.namelist():
                part = old.read(name)
                new.writestr(name, damaged(part, random) if name == chosen else part)
        return result.getvalue()
    edited = bytearray(content)
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(edited))
        end = start + random.choice([0, 1, 1, 1, 8])
        replacements = [b"", random.randbytes(1), random.choice(PIECES), edited[start:end] * 50]
        edited[start:end] = random.choice(replacements)
    return bytes(edited)
