"""What a document holds is printed as text, whatever a terminal or rich would make of it."""

import os
import re

import pytest
from typer.testing import CliRunner

from galvan import Database, Document
from galvan.cli import app
from galvan_core.support.errors import GalvanError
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
    terminal = {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "500"}
    command = ["search", "notes", "cat", "--mode", "keyword", flag]
    if flag == "--data":
        result = galvan(*command, tmp_path, env=os.environ | terminal)
    else:
        with serving(engine, tmp_path, token_ids=False) as http:
            result = galvan(*command, http.base_url, env=os.environ | terminal)
    shown, styles = re.subn(r"\x1b\[[012]m", "", result.stdout)  # Its own bold and dim.
    assert styles
    assert shown.count(f"{SPELLED} {MARKUP}") == 5
    assert shown.replace("\n", "").isprintable()


def test_a_servers_refusal_becomes_the_commands_error(http):
    result = CliRunner().invoke(app, ["search", "absent", "cat", "--url", str(http.base_url)])
    assert isinstance(result.exception, GalvanError)
    assert "No collection is named 'absent'" in str(result.exception)
