"""Notes and rejections quote users' text only shortened and escaped."""

import json

import pytest

from galvan.errors import InvalidInputError
from galvan.indexing.readers import Note, ReadOptions, Rejected, SeenIds, Source

NOISE = "\x1b[2J\nerror: forged\u202e\x9b" + "x" * 400


def messages(path, content, **options):
    path.write_text(content)
    notes = []
    source = Source(path, ReadOptions(**options), name=NOISE + path.suffix, on_note=notes.append)
    try:
        with SeenIds() as seen:
            rejections = [item for item in source.read(seen) if isinstance(item, Rejected)]
    except InvalidInputError as error:
        rejections = [error]
    return [str(each) for each in notes + rejections]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("ending", "content", "cause"),
    [
        ("csv", f'text,"{NOISE}"\na,1\nb,2\nc,"{NOISE}"', "kept as text"),
        ("csv", f'text,"{NOISE}"\na,1\nc,"{NOISE}"', "is read as text because of"),
        ("csv", f'text,"{NOISE}"\na,01/02/2024', "could be"),
        ("csv", f'text,"{NOISE}"\na,1.234', "is read as 1.234"),
        ("csv", f'text,"{NOISE}"\na,${"1" * 9000}', "not a plain number"),
        ("csv", f'text,"{NOISE}","{NOISE}"\na,b,c', "a second column"),
        ("csv", ",".join(f'"{NOISE}{n}"' for n in range(20)), "more). Choose one with"),
        ("jsonl", lines({"text": "a", NOISE: 1}, {"text": "b", NOISE: "c"}), "both numbers"),
        ("jsonl", lines({"text": "a", NOISE: "2020"}), "To convert it"),
        ("jsonl", lines({"text": "a"}, {f"{NOISE}{n}": 1 for n in range(999)}), "no value for"),
        ("jsonl", lines({"text": "a", "id": NOISE}, {"text": "b", "id": NOISE}), "is repeated"),
        ("jsonl", lines({"text": "a", "id": 10**4000}), "Put it in quotes"),
    ],
    ids=lambda value: value[:5].encode("unicode_escape").decode(),
)
def test_a_message_is_one_short_line(tmp_path, caplog, ending, content, cause):
    (message,) = messages(tmp_path / f"a.{ending}", content)
    assert cause in message
    assert message.isprintable()
    assert len(message) < 1200
    assert "x" * 200 not in message
    assert not caplog.text


def test_a_note_goes_to_the_caller_or_else_to_the_log(tmp_path, caplog):
    path = tmp_path / "a.csv"
    path.write_text("Report\ntext,n\na,1")
    notes = []
    list(Source(tmp_path, on_note=notes.append).read())
    assert notes == [Note(str(path), 2, "this is the header. What is above it is not read.")]
    assert not caplog.messages
    list(Source(tmp_path).read())
    assert caplog.messages == [f"note: {notes[0]}"]


def test_a_file_has_few_notes(tmp_path):
    notes = messages(tmp_path / "a.csv", "text" + ",n" * 500 + "\na")
    assert len(notes) == 50
    assert "more notes" in notes[-1]


def test_a_rejection_keeps_an_id_whole_only_if_it_could_be_stored():
    assert Rejected("a", 1, "bad", "i" * 4096).id == "i" * 4096
    huge = Rejected("f" * 30_000, 1, "r" * 30_000 + " Fix it.", "i" * 30_000)
    assert len(huge.file + huge.reason + huge.id) < 1200
    assert huge.reason.endswith("Fix it.")
