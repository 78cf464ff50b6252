import json
import subprocess

import numpy as np
import pytest

from tests.models import TEXTS, expected_vectors, sentences
from tests.servers import GALVAN, galvan, wait_until


@pytest.mark.slow
def test_a_killed_and_resumed_run_equals_an_uninterrupted_one(tmp_path, embedder_folder):
    texts = sentences(10_000, longest=60)
    file = tmp_path / "docs.csv"
    file.write_text("id,text\n" + "".join(f"{i:05},{text}\n" for i, text in enumerate(texts)))
    command = ["embed", file, "--model", embedder_folder, "--json", "--out"]
    alone = json.loads(galvan(*command, tmp_path / "alone.npy").stdout)
    with subprocess.Popen([*GALVAN, *command, tmp_path / "v.npy"]) as process:
        try:
            wait_until(lambda: any(tmp_path.glob(".v.npy.work/*.npz")))
        finally:
            process.kill()
    assert not any(tmp_path.glob("v.*"))
    finished = len(list(tmp_path.glob(".v.npy.work/*.npz")))
    summary = json.loads(galvan(*command, tmp_path / "v.npy").stdout)
    assert summary["resumed"] == finished * 512
    assert summary["cut"] == alone["cut"] == sum(len(text.split()) > 46 for text in texts)
    vectors = np.load(summary["out"])
    np.testing.assert_allclose(vectors, np.load(alone["out"]), atol=1e-6)
    expected = expected_vectors(embedder_folder, texts[::100])
    np.testing.assert_allclose(vectors[::100], expected, atol=1e-5)
    assert json.loads((tmp_path / "v.ids.json").read_text()) == [f"{i:05}" for i in range(10_000)]
    assert not any(tmp_path.glob(".*"))


def test_a_bad_row_is_reported_and_the_rest_go_on(tmp_path, embedder_folder):
    lines = [json.dumps({"id": "a", "say": TEXTS[-1]}), "{broken", '{"id": "b", "say": "bank"}']
    out = tmp_path / "v.jsonl"
    text = "\n".join(lines)
    command = ["embed", "-", "--format=jsonl", "--text-field=say", "--model", embedder_folder]
    strict = galvan(*command, "--out", out, "--strict", input=text)
    assert (strict.returncode, list(tmp_path.iterdir())) == (1, [])
    result = galvan(*command, "--out", out, input=text)
    assert result.returncode == 1
    assert "line 2" in result.stderr
    assert "Traceback" not in result.stderr + strict.stderr
    assert "Texts truncated to the model's 48 tokens: 1.\nRows rejected: 1." in result.stdout
    assert [json.loads(line)["id"] for line in out.read_text().splitlines()] == ["a", "b"]
