"""Markdown, MDX and their front matter."""

import pytest

from tests.data.readers.markup_files import blocks, document_of, own_metadata, read, sections

PAGE = """\
```sh
# install
```

# The *Guide* to `x` {#top}

    # indented

> # quoted
---

Second [part](to.md)
---

| a | b |
|---|---|
| 1 | 2 |

- item

  ~~~
  ## nested
  ~~~
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_text_stays_as_written_and_has_an_outline(tmp_path, line_end):
    document = document_of(tmp_path, "a.md", PAGE.replace("\n", line_end))
    assert document.text == PAGE
    assert document.title == "The Guide to x"
    assert sections(document) == [
        ("The Guide to x", "# The *Guide* to `x` {#top}"),
        ("Second part", "Second [part](to.md)"),
    ]
    assert blocks(document) == [
        "```sh\n# install\n```",
        "    # indented",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "  ~~~\n  ## nested\n  ~~~",
    ]


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ("# C#", "C#"),
        ("[![badge](b.svg)](x)\n\n# A &amp; B ##", "A & B"),
        ("<!--\n# licence\n-->\nHead\n===", "Head"),
        ("## Part\n\n# Later", None),
        ("````\n```\n# comment\n````", None),
        ("```\n# never closed", None),
        ("---\n# comment\nx: 1\n---\ntext", None),
        ("---\ntitle: Given\n---\n# Head", "Given"),
        ("---\ntitle:\n---\n# Head", "Head"),
        ("---\nTitle: 1.10\n---\ntext", "1.10"),
        ("---\ntitle: Only front matter\n---\n", "Only front matter"),
    ],
)
def test_titles(tmp_path, content, title):
    assert document_of(tmp_path, "a.md", content).title == title


@pytest.mark.parametrize(
    "front_matter",
    [
        "---\ntitle: T\ntags: [a, b]\nday: 2024-05-01\n---\n",
        "\ufeff\n--- \r\ntitle: T\r\ntags:\r\n- a\r\n- b\r\nday: 2024-05-01\r\n...\r\n\r\n",
        '+++\ntitle = "T"\ntags = ["a", "b"]\nday = 2024-05-01\n+++\n',
    ],
)
@pytest.mark.parametrize("name", ["a.md", "a.mdx"])
def test_front_matter_is_the_title_and_metadata(tmp_path, name, front_matter):
    document = document_of(tmp_path, name, front_matter + "a\n\n---\n\nb")
    assert (document.title, document.text) == ("T", "a\n\n---\n\nb")
    assert own_metadata(document) == {"tags": ["a", "b"], "day": "2024-05-01"}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2024-05-01 08:00:00 +0200", "2024-05-01T08:00:00+02:00"),
        ("2024-05-01T08:00:00Z", "2024-05-01T08:00:00+00:00"),
        ("2024-05-01 08:00", "2024-05-01T08:00:00"),
        ("2024-13-45", "2024-13-45"),
        ("no", "no"),
        ("12:30", "12:30"),
        ("010", "010"),
        ("9" * 30, "9" * 30),
        ("[true, -3, 1.5, null]", [True, -3, 1.5, None]),
        ("{1: a, 2024-05-01: b}", {"1": "a", "2024-05-01": "b"}),
        ("[&a {b: 1}, {<<: *a, c: 2}]", [{"b": 1}, {"b": 1, "c": 2}]),
    ],
)
def test_values(tmp_path, written, value):
    assert document_of(tmp_path, "a.md", f"---\nx: {written}\n---\na").metadata["x"] == value


def test_no_key_replaces_the_documents_own_fields(tmp_path):
    content = "---\nid: i\ntext: t\nvector: [1]\nspace_id: s\nmetadata: m\nfile: f\n---\nbody"
    found, (note,) = read(tmp_path, "a.md", content)
    document = found.document
    assert (document.id, document.text, document.vector) == ("a.md", "body", None)
    expected = {"id": "i", "text": "t", "vector": [1], "space_id": "s", "metadata": "m"}
    assert own_metadata(document) == expected
    assert document.metadata.get("file") != "f"
    assert "'file' is left out" in note.message


def doubling(template):
    lines = (template.format(n=n + 1, before=f"*a{n}") for n in range(40))
    return "a0: &a0 {x: 1}\n" + "\n".join(lines)


BROKEN = [
    ("# comment\ntitle: a: b", "mapping values are not allowed"),
    ("x: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ("x: !!binary aGk=", "not a JSON value"),
    ("x: &x [*x]", "refers to itself"),
    (doubling("a{n}: &a{n} [{before}, {before}]"), "20,000 values"),
    (doubling("a{n}: &a{n} {{<<: [{before}, {before}]}}"), "20,000 values"),
    (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 1000}]", "bytes of JSON"),
    ("x: " + "[" * 10_000, "nested over the limit"),
    ("x: " + "a" * 100_000, "100,000 characters"),
]


@pytest.mark.parametrize(("source", "cause"), BROKEN, ids=range(len(BROKEN)))
def test_broken_front_matter_stays_as_text_with_a_note(tmp_path, source, cause):
    content = f"---\n{source}\n---\n# Head"
    found, (note,) = read(tmp_path, "a.md", content)
    assert (found.document.title, found.document.text) == ("Head", content)
    assert own_metadata(found.document) == {}
    assert cause in note.message


def test_the_note_gives_the_line(tmp_path):
    _, (note,) = read(tmp_path, "a.md", "---\nx: 1\ny: a: b\n---\ntext")
    assert note.line == 3


def test_front_matter_with_no_end_gets_a_note(tmp_path):
    _, (note,) = read(tmp_path, "a.md", "---\nx: 1\n\ntext")
    assert "no line of --- ends it" in note.message


@pytest.mark.parametrize(
    "content", ["---\n\nA paragraph.\n\n---\n\ntext", "---\n\n# Slide\n\n---\n\ntext", "---\ntext"]
)
def test_a_rule_at_the_top_is_not_front_matter(tmp_path, content):
    assert document_of(tmp_path, "a.md", content).text == content


def test_a_very_long_file_keeps_all_its_text(tmp_path):
    content = "# Head\n" + "\n" * 200_000 + "# Late"
    found, (note,) = read(tmp_path, "a.md", content)
    assert found.document.text == content
    assert sections(found.document) == [("Head", "# Head")]
    assert "only in its first part" in note.message


MDX = """\
import Tabs from '@theme/Tabs';
import {
  Tab,
} from './tab';

export const Box = ({children}) => {
  const sign = "}";

  return <div>{children}</div>;
};

# Setup {/* #id */}

{/* a comment */}

<Tabs onChange={(a) => a > 1} values={[{a: '>'}]}>
    <Tab value="x" label="Linux">
    ## Inside

    Use `<Tab>` if a < b.

    ```jsx
    import A from 'a';
    <A b={1} />
    ```
    </Tab>
</Tabs>
"""


def test_mdx(tmp_path):
    document = document_of(tmp_path, "a.mdx", MDX)
    code = "    ```jsx\n    import A from 'a';\n    <A b={1} />\n    ```"
    prose = "# Setup \n\n    Linux \n    ## Inside\n\n    Use `<Tab>` if a < b.\n\n"
    assert document.text == prose + code
    assert [heading for heading, _ in sections(document)] == ["Setup", "Inside"]
    assert blocks(document) == [code]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<Tag>a</Tag><Tag>b</Tag>.", "a b."),
        ("<b>a</b>b<br/>c", "ab c"),
        ("<>a</> <A {...b} c />", "a"),
        ("<A\n  b={<p>don't</p>}\n>a</A><!-- x -->", "a"),
        ("{items.map(i => <A>{i}</A>)}\n\na", "a"),
        ("We\nimport goods from Peru.\nexport them", None),
        ("<https://example.com> <a@example.com> \\<b> 1<2", None),
        ("$$\n{a}<b c>\n$$", None),
        ("<A b={ never closed", None),
    ],
)
def test_what_is_text_in_mdx(tmp_path, content, text):
    assert document_of(tmp_path, "a.mdx", content).text == (text or content)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2024-5-1", "2024-05-01"),
        ("'Jul 08 2022'", "2022-07-08"),
        ("20/05/2024", "2024-05-20"),
        ('"2024-05-01 08:00:00 +0200"', "2024-05-01T08:00:00+02:00"),
        ("2024-05-01 8:00:00 PST", "2024-05-01T08:00:00-08:00"),
        ("soon", "soon"),
    ],
)
def test_a_key_that_names_a_date_takes_its_usual_spellings(tmp_path, written, value):
    document = document_of(tmp_path, "a.md", f"---\npubDate: {written}\nv: 2024.5.1\n---\na")
    assert own_metadata(document) == {"pubDate": value, "v": "2024.5.1"}


@pytest.mark.parametrize("written", ["01/02/2024", "3/20/24", "20. März 2024"])
def test_an_uncertain_date_stays_text_with_a_note(tmp_path, written):
    found, (note,) = read(tmp_path, "a.md", f"---\ndate: {written}\n---\na")
    assert found.document.metadata["date"] == written
    assert "'date' is read as text" in note.message


def test_a_picture_stored_in_the_text_is_left_out(tmp_path):
    content = f"![A plan](data:image/png;base64,{'iVBOR+/' * 1000}=) shows it."
    assert document_of(tmp_path, "a.md", content).text == "![A plan]() shows it."
