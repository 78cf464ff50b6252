"""reStructuredText."""

import pytest
from docutils.core import publish_doctree

from tests.data.readers.markup_files import blocks, document_of, read, sections

PAGE = """\
:orphan:

.. _label:

===========
The *Guide*
===========

.. a comment
   on two lines

.. toctree::
   :maxdepth: 2

   install

Run it::

    # comment
    go

Tables
---

Short rule
-----

===  ===
a    b
===  ===
1    2
===  ===

.. list-table:: Prices
   :header-rows: 1

   * - c
     - d
   * - ``3``
     - 4

.. code-block:: python
   :linenos:

   if a:
       *b
"""


@pytest.mark.parametrize("name", ["a.rst", "a.rst.txt"])
def test_a_page(tmp_path, name):
    document = document_of(tmp_path, name, PAGE)
    assert document.title == "The Guide"
    assert sections(document) == [("The Guide", "The Guide"), ("Short rule", "Short rule")]
    assert blocks(document) == ["# comment\ngo", "a | b\n1 | 2", "c | d\n3 | 4", "if a:\n    *b"]
    assert document.text.startswith("The Guide\n\nRun it:\n\n# comment\ngo\n\nTables")
    assert "Prices" in document.text


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (":ref:`A title <x>`, :func:`~a.b.c`, :py:class:`!D`, :odd:`e f`", "A title, c, D, e f"),
        (r":pep:`8` :math:`\alpha <b>` :file:`~/a.b` `c`", r"PEP 8 \alpha <b> ~/a.b c"),
        ("`a <https://example.com>`_ b_\n\n.. _b: https://example.com", "a b"),
        ("|a| |b| |c|\n\n.. |a| replace:: *d*\n.. |c| unicode:: U+00A9", "d b ©"),
        ("a [1]_\n\n.. [1] b", "a [1] 1 b"),
        (".. note:: a\n   *b*\n\n   c", "a b c"),
        (".. warning::\n   :ref:`a` b", "a b"),
        (".. odd:: a\n   :class: x\n\n   .. odder::\n\n      b", "a b"),
        (".. function:: f(*a, **b)\n   :param a: c\n\n   :returns: d", "f(*a, **b) c returns d"),
        (".. figure:: x.png\n   :alt: a\n\n   b", "a b"),
        (".. only:: html\n\n   Head\n   ====\n\n   a", "Head ==== a"),
        (".. code:: sh\n   a", "a"),
        ("..\n\n   a", "a"),
        ("a : b\n   c\n\n-d, --e=F  g\n\n| h\n| i", "a b c -d --e=F g h i"),
        ("+---+\n| a | b |\n+---+", "+---+ | a | b | +---+"),
        ("*a `b", "*a `b"),
    ],
)
def test_words_are_kept(tmp_path, content, text):
    assert " ".join(document_of(tmp_path, "a.rst", content).text.split()) == text


@pytest.mark.parametrize(
    "template",
    [
        ".. include:: {}",
        ".. literalinclude:: {}",
        ".. raw:: html\n   :file: {}",
        ".. csv-table::\n   :file: {}",
        ".. csv-table::\n   :url: file://{}",
        "|a|\n\n.. |a| raw:: html\n   :file: {}",
        "- .. |a\n     b| include:: {}",
    ],
)
def test_no_other_file_is_read(tmp_path, template):
    (tmp_path / ".other").write_text("elsewhere")
    found, _ = read(tmp_path, "a.rst", "text\n\n" + template.format(tmp_path / ".other"))
    assert "elsewhere" not in found.document.text


def test_an_included_file_gets_a_note(tmp_path):
    _, (note,) = read(tmp_path, "a.rst", "text\n\n.. include:: b.rst")
    assert (note.line, "includes another file" in note.message) == (3, True)


PAST_A_LIMIT = {
    "50,000 lines": "a\n" * 50_001,
    "nested too deeply": "- " * 2000 + "a",
    "50,000 cells": "= " * 2000 + "\n" + "a\n" * 20_000 + "= " * 2000,
}


@pytest.mark.parametrize("cause", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_plain_text(tmp_path, cause):
    content = PAST_A_LIMIT[cause]
    found, (note,) = read(tmp_path, "a.rst", content)
    assert found.document.text == content
    assert "read as plain text" in note.message
    assert cause in note.message


def test_docutils_is_unchanged_for_the_rest_of_the_process(tmp_path):
    content = "- .. note:: a"
    for _ in range(2):
        assert "<note>" in str(publish_doctree(content))
        assert document_of(tmp_path, "a.rst", "- .. odd:: a").text == "a"


def test_an_exponent_and_a_settings_default_are_kept(tmp_path):
    content = "10\\ :sup:`6`\n\n.. confval:: retries\n   :default: 5\n"
    assert document_of(tmp_path, "a.rst", content).text == "10^6\n\nretries\n\n5"


def test_a_table_in_another_file_gets_a_note(tmp_path):
    _, (note,) = read(tmp_path, "a.rst", "a\n\n.. csv-table:: Prices\n   :file: a.csv\n")
    assert "includes another file" in note.message
