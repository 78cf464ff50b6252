"""Says which reader reads which ending. A new format takes a row here and a module of its own.

Readers are named and not imported, so that `--help` can list the formats without loading them.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class FileFormat(NamedTuple):
    endings: tuple[str, ...]
    reader: str
    """A function in `galvan.data.readers.formats`, as "module:function". It takes a `File`."""
    is_table: bool
    """A table's reader yields rows. Any other returns one row, which is the whole file."""


_TEXT_ENDINGS = (".txt", ".text", ".log", ".adoc", ".asciidoc", ".org", ".tex", ".srt", ".vtt")
_CODE_ENDINGS = (
    *(".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".css"),
    *(".scss", ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cs", ".go", ".rs", ".zig"),
    *(".java", ".kt", ".scala", ".swift", ".m", ".dart", ".rb", ".php", ".pl", ".lua", ".r", ".jl"),
    *(".hs", ".ml", ".ex", ".exs", ".erl", ".clj", ".sh", ".bash", ".zsh", ".ps1", ".bat", ".sql"),
    *(".proto", ".graphql", ".tf", ".cmake", ".gradle", ".yaml", ".yml", ".toml", ".ini", ".cfg"),
)
_FORMATS_OF_USUAL_NAMES = {
    **dict.fromkeys(("README", "LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS"), "txt"),
    **dict.fromkeys(("CHANGELOG", "CHANGES", "NEWS", "CONTRIBUTING", "INSTALL"), "txt"),
    **dict.fromkeys(("Makefile", "Dockerfile"), "code"),
}
# Sphinx publishes its sources as .rst.txt. The other two are of no format: nobody can read them.
_DOUBLE_ENDINGS = (".rst.txt", ".min.js", ".min.css")

FORMATS = {
    "jsonl": FileFormat((".jsonl", ".ndjson"), "json_lines:read", is_table=True),
    "json": FileFormat((".json",), "json_file:read", is_table=True),
    "csv": FileFormat((".csv",), "delimited:read_comma_separated", is_table=True),
    "tsv": FileFormat((".tsv", ".tab"), "delimited:read_tab_separated", is_table=True),
    "parquet": FileFormat((".parquet",), "parquet:read", is_table=True),
    "xlsx": FileFormat((".xlsx", ".xlsm"), "xlsx:read", is_table=True),
    "xls": FileFormat((".xls",), "xls:read", is_table=True),
    "txt": FileFormat(_TEXT_ENDINGS, "text:read", is_table=False),
    "code": FileFormat(_CODE_ENDINGS, "text:read", is_table=False),
    "md": FileFormat((".md", ".markdown"), "markdown:read", is_table=False),
    "mdx": FileFormat((".mdx",), "markdown:read_mdx", is_table=False),
    "rst": FileFormat((".rst", ".rst.txt"), "rst:read", is_table=False),
    "ipynb": FileFormat((".ipynb",), "notebook:read", is_table=False),
    "epub": FileFormat((".epub",), "epub:read", is_table=False),
    "html": FileFormat((".html", ".htm", ".xhtml"), "html:read", is_table=False),
    "pdf": FileFormat((".pdf",), "pdf:read", is_table=False),
    "docx": FileFormat((".docx", ".docm"), "office.word:read", is_table=False),
    "pptx": FileFormat((".pptx", ".pptm", ".ppsx"), "office.slides:read", is_table=False),
}


def ending_of(file_name: str) -> str:
    """Return the ending in lower case, without a final ".gz"."""
    name = file_name.lower().removesuffix(".gz")
    return next(filter(name.endswith, _DOUBLE_ENDINGS), Path(name).suffix)


def format_by_name(file_name: str) -> str | None:
    ending = ending_of(file_name)
    for name, file_format in FORMATS.items():
        if ending in file_format.endings:
            return name
    return _FORMATS_OF_USUAL_NAMES.get(Path(file_name).name.removesuffix(".gz"))


def count_by_ending(paths: Iterable[str]) -> dict[str, int]:
    """Count files by their endings, the most common first. Some have the ending ""."""
    return dict(Counter(map(ending_of, paths)).most_common())
