"""What a document holds is printed as text, whatever a terminal or rich would make of it."""

import io
import re

import pytest
from rich.console import Console
from typer.testing import CliRunner

from galvan import Database, Document
from galvan.cli import app, terminal
from galvan_core.support.errors import GalvanError
from tests.servers import serving

ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
SPELLED = r"\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
MARKUP = "[red]cat[/red] [/nothing] [link=file:///x]y[/link] :smile: <b>z</b>"


@pytest.mark.parametrize("place", ["--data", "--url"])
def test_escapes_and_markup_print_as_text(engine, tmp_path, monkeypatch, place):
    odd = f"{ESCAPES} {MARKUP}"
    with Database(tmp_path, engine) as database:
        notes = database.create("notes", chunking=False)
        notes.upsert([Document(id=odd, title=odd, text=odd), Document(id=f"2 {odd}", text=odd)])
    # The command's own console, but writing to what it takes for a wide colour terminal.
    screen = io.StringIO()
    colours = Console(force_terminal=True, color_system="standard")._color_system
    own = {"_file": screen, "_force_terminal": True, "_color_system": colours, "_width": 500}
    for name, value in own.items():
        monkeypatch.setattr(terminal.out, name, value)
    command = ["search", "notes", "cat", "--mode", "keyword", place]
    if place == "--data":
        CliRunner().invoke(app, [*command, str(tmp_path)], catch_exceptions=False)
    else:
        with serving(engine, tmp_path) as http:
            CliRunner().invoke(app, [*command, str(http.base_url)], catch_exceptions=False)
    shown, styles = re.subn(r"\x1b\[[012]m", "", screen.getvalue())  # its own bold and dim
    assert styles
    assert shown.count(f"{SPELLED} {MARKUP}") == 5
    assert shown.replace("\n", "").isprintable()


def test_a_servers_refusal_becomes_the_commands_error(http):
    result = CliRunner().invoke(app, ["search", "absent", "cat", "--url", str(http.base_url)])
    assert isinstance(result.exception, GalvanError)
    assert "No collection is named 'absent'" in str(result.exception)
