import re
from pathlib import Path

from galvan.data.format_table import FORMATS, format_by_name

MANUAL = Path(__file__).parents[2] / "docs/files.md"


def test_each_ending_belongs_to_one_format_and_is_in_the_manual():
    documented = re.findall(r"`(\.[\w.]+)`", MANUAL.read_text())
    for name, file_format in FORMATS.items():
        for ending in file_format.endings:
            assert format_by_name(f"a{ending}") == name
            assert ending in documented
