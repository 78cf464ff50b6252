"""Whatever way a command has of printing, users' text cannot control the terminal."""

import json
import subprocess
import sys

from galvan.cli import terminal
from tests.servers import galvan

UNSAFE = "a\x1b[2J\x9b31m\u202e\r\nforged [/red]"
SPELLED = r"a\x1b[2J\x9b31m\u202e forged [/red]"
LOGGING = f"""
import logging, warnings
from galvan.cli.terminal import start_logging

start_logging()
text = {UNSAFE!r}
logging.getLogger("any library").warning("%s", text)
warnings.warn(text)
try:
    raise KeyError("a user's secret")
except KeyError:
    logging.exception("It failed.")
"""


def test_lines_and_tables_are_escaped(capsys):
    terminal.print_line(f"  {UNSAFE}")
    terminal.print_notice(UNSAFE)
    assert capsys.readouterr() == (f"  {SPELLED}\n", f"{SPELLED}\n")
    terminal.print_table([UNSAFE], [[UNSAFE]])
    assert capsys.readouterr().out.count(SPELLED) == 2


def test_json_is_escaped_and_loses_nothing(capsys):
    terminal.print_json({UNSAFE: "猫\x7f"})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {UNSAFE: "猫\x7f"}
    assert printed.replace("\n", "").isprintable()


def test_a_log_record_is_one_line_without_its_exceptions_message():
    result = subprocess.run([sys.executable, "-c", LOGGING], capture_output=True, check=True)
    logged, warned, failed = result.stderr.decode().splitlines()
    assert logged == SPELLED
    assert warned.endswith(SPELLED)
    assert failed == "It failed. KeyError at <string>:10"


def test_the_names_in_a_folder_are_escaped(tmp_path):
    name = UNSAFE.replace("/", "")
    (tmp_path / f"{name}.bin").touch()
    (tmp_path / f"{name}.txt").touch()
    (tmp_path / f"{name}.csv").write_text(f'text,"{UNSAFE}"\na,1\nb,2\nc,3\nd,"{UNSAFE}"\n')
    for arguments in ([tmp_path], [tmp_path, "--json"], [tmp_path / name]):
        result = galvan("index", "c", "--dry-run", *arguments)
        printed = result.stdout + result.stderr
        assert "forged" in printed
        assert "\nforged" not in printed
        assert printed.replace("\n", "").isprintable()
