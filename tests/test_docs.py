"""The manual's Python and curl examples run, with tiny models standing in for the real ones."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from galvan import defaults
from tests.servers import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_the_examples_run(engine, embedder_folder, reranker_folder, tmp_path, monkeypatch):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    monkeypatch.chdir(tmp_path)
    for name in ("notes.csv", "articles.csv"):
        Path(name).write_text("id,text\n1,cat\n")
    ran = 0
    with serving(engine, tmp_path / "served") as http:
        for page in PAGES:
            here = f"127.0.0.1:{http.base_url.port}"
            for code in blocks(page, "python"):
                tiny = code.replace(defaults.EMBEDDER, str(embedder_folder))
                tiny = tiny.replace(defaults.RERANKER, str(reranker_folder))
                exec(tiny.replace("127.0.0.1:8000", here), {})
                ran += 1
            for line in re.findall(r"(?m)^curl .*", "".join(blocks(page, "sh"))):
                command = f"{line.replace('localhost:8000', here)} --silent --fail-with-body"
                result = subprocess.run(command, shell=True, capture_output=True, check=False)
                assert result.returncode == 0, (line, result.stdout)
                ran += 1
    assert ran >= 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors, (file, anchor)
