"""Every format of dump is still restored. Never rewrite a file in dumps/; add one."""

import json
from pathlib import Path

import numpy as np
import pytest

from galvan import Database, Engine
from galvan.indexing.restoring import restore

DUMPS = Path(__file__).with_name("dumps")


@pytest.mark.parametrize("path", sorted(DUMPS.iterdir()), ids=lambda path: path.name)
def test_it_is_restored_whole(path, tmp_path):
    rows = [json.loads(line) for line in path.with_suffix(".jsonl").read_bytes().splitlines()]
    with Engine() as engine, Database(tmp_path, engine) as database:
        assert restore(database, "notes", path).added == len(rows) == 12
        notes = database.collection("notes")
        assert notes.describe().passages == sum(len(row["passages"]) for row in rows)
        for row in rows:
            assert notes.get(row["id"]).metadata == row["metadata"]
            vector = np.float32(row["passages"][-1]["vector"])
            [hit] = notes.search(vector=vector, filter={"$id": row["id"]}, include=["vector"])
            assert hit.vector == vector.tolist()
        assert [hit.id for hit in notes.search("Häuser", mode="keyword")] == ["typed"]
        assert notes.search("bank", mode="keyword", filter={"$id": "book"})[0].passages[0].page
        assert notes.store.sources()[0].options.id_prefix == "hr/"
