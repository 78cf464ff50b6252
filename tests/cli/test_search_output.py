"""What a document holds is printed as text, whatever a terminal or rich would make of it."""

import json
import os
import re

import pytest
from rich.console import Console
from typer.testing import CliRunner

from galvan import Database, Document
from galvan.cli import app, terminal
from galvan_core.support.errors import GalvanError
from tests.results_page import DOCUMENTS, store_shop
from tests.servers import galvan, serving

ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
SPELLED = r"\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
MARKUP = "[red]cat[/red] [/nothing] [link=file:///x]y[/link] :smile: <b>z</b>"


@pytest.mark.parametrize("flag", ["--data", "--url"])
def test_escapes_and_markup_print_as_text(engine, tmp_path, flag):
    unsafe = f"{ESCAPES} {MARKUP}"
    with Database(tmp_path, engine) as database:
        notes = database.create("notes", chunking=False)
        notes.upsert([Document(id=unsafe, title=unsafe, text=unsafe)])
        notes.upsert([Document(id=f"2 {unsafe}", text=unsafe)])
    # With these variables, the command takes its output for a wide colour terminal.
    colours = {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "500"}
    command = ["search", "notes", "cat", "--mode", "keyword", flag]
    if flag == "--data":
        result = galvan(*command, tmp_path, env=os.environ | colours)
    else:
        with serving(engine, tmp_path, token_ids=False) as http:
            result = galvan(*command, http.base_url, env=os.environ | colours)
    shown, styles = re.subn(r"\x1b\[[012]m", "", result.stdout)  # Its own bold and dim.
    assert styles
    assert shown.count(f"{SPELLED} {MARKUP}") == 5
    assert shown.replace("\n", "").isprintable()


def test_a_servers_refusal_becomes_the_commands_error(http):
    result = CliRunner().invoke(app, ["search", "absent", "cat", "--url", str(http.base_url)])
    assert isinstance(result.exception, GalvanError)
    assert "No collection is named 'absent'" in str(result.exception)


@pytest.fixture(params=["--data", "--url"])
def search(request, engine, http, tmp_path):
    """A function that runs the command on the shop, and returns what it prints."""
    if request.param == "--url":
        store_shop(http)
    else:
        with Database(tmp_path, engine) as database:
            shop = database.create("shop", chunking=False)
            shop.upsert(Document(**document) for document in DOCUMENTS)
    place = [request.param, str(http.base_url if request.param == "--url" else tmp_path)]
    yield lambda *arguments: CliRunner().invoke(app, ["search", "shop", *place, *arguments]).stdout
    http.delete("/v1/collections/shop")


def test_the_options_of_a_results_page(search):
    flags = ["--syntax", "--highlight", "--feedback", "--weight", "0.2", "--group-by", "shop"]
    reply = json.loads(search("cat -green", *flags, "--facets", "n", "--facet", "shop", "--json"))
    assert len(reply["hits"]) == 2
    highlights = {
        hit["metadata"]["shop"]: hit["passages"][0]["highlights"] for hit in reply["hits"]
    }
    assert highlights in ({"a": [[6, 10]], 7: []}, {"a": [[5, 8]], 7: []})
    assert reply["facets"]["shop"] == [{"value": "a", "count": 2}, {"value": 7, "count": 1}]
    assert reply["total"] == 3

    printed = search("cat", "--mode", "keyword", "--facets", "shop", "--facets", "absent")
    assert printed.endswith('3 documents match.\n  shop: "a" (2), "7" (1)\n  absent: no values\n')
    assert search("xyzzy", "--min-dense-score", "1") == "No documents match.\n"
    similar = json.loads(search("--like", "pets/1", "--like", "pets/2", "--json"))
    assert list(similar) == ["hits"]
    assert {hit["id"] for hit in similar["hits"]} == {"pets/3", "town/1"}


def test_an_excerpt_shows_its_highlights_and_stays_text(monkeypatch):
    def printed(text, highlights):
        console = Console(force_terminal=True, color_system="standard", width=500, no_color=False)
        monkeypatch.setattr(terminal, "_out", console)
        with console.capture() as capture:
            terminal.print_excerpt(text, 100, highlights)
        return capture.get().strip().replace("\x1b[1;33m", "<").replace("\x1b[0m", ">")

    text = "\n 🙂 \x1b[2J\n\n[red]cats \x07 x"
    assert printed(text, [(15, 19), (20, 21)]) == r"🙂 \x1b[2J [red]<cats> <\x07> x"
    far = f"{'filler ' * 100}cat{' end' * 100}"
    assert printed(far, [(700, 703)]) == f"...{'filler ' * 3}<cat>{' end' * 18}..."
