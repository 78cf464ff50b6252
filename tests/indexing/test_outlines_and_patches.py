"""A folder's outlines and patches, from the command to a server and its backup."""

from tests.servers import galvan, serving
from tests.slides import slides


def test_they_survive_indexing_again_and_a_backup(engine, tmp_path):
    folder = tmp_path / "talks"
    folder.mkdir()
    data = tmp_path / "data"
    url = "/v1/collections/talks"

    def index(last_text):
        (folder / "a.pptx").write_bytes(slides(("Cats", "red cat"), ("Fish", last_text)))
        result = galvan("index", "talks", folder, "--url", http.base_url)
        assert result.returncode == 0, result.stderr

    with serving(engine, data, token_ids=False) as http:
        index("blue fish")
        http.patch(f"{url}/documents/a.pptx", json={"metadata": {"restricted": True}})
        index("blue zebra")
        visible = {"query": "zebra", "filter": {"restricted": {"$ne": True}}}
        assert http.post(f"{url}/search", json=visible).json()["hits"] == []

        assert galvan("backup", "talks", "--data", data, "--out", data / "b.sqlite").returncode == 0
        found = galvan("search", "b", "zebra", "--mode=keyword", "--url", http.base_url).stdout
        assert "page 2  under “Fish”" in found
