"""scripts/use-gpu.sh, against a stand-in for pip that keeps its packages as files."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts/use-gpu.sh"
PYTHON = r"""#!/bin/sh
shift 2
[ "$1" = --quiet ] && shift
command=$1
for last; do :; done
name=${last%%[[>=]*}
[ "$command $name" = "$FAILS" ] && exit 1
case $command in
    freeze) ls installed | sed 's/$/==1/' ;;
    uninstall) for name; do rm -f "installed/${name%%=*}"; done ;;
    install) touch "installed/$name" ;;
esac
"""


@pytest.mark.parametrize(
    ("fails", "status", "installed"),
    [
        ("", 0, {"onnxruntime-gpu", "faiss-gpu"}),
        ("download onnxruntime-gpu", 1, {"onnxruntime", "faiss-cpu"}),
        ("install onnxruntime-gpu", 1, {"onnxruntime", "faiss-cpu"}),
        ("download faiss-gpu", 0, {"onnxruntime-gpu", "faiss-cpu"}),
        ("install faiss-gpu", 0, {"onnxruntime-gpu", "faiss-cpu"}),
    ],
)
def test_one_build_of_each_library_is_always_left(tmp_path, monkeypatch, fails, status, installed):
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "installed").mkdir()
    for name in ("onnxruntime", "faiss-cpu"):
        (tmp_path / "installed" / name).touch()
    monkeypatch.setenv("FAILS", fails)
    command = ["sh", SCRIPT, "./python"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, bool(result.stderr)) == (status, bool(fails))
    assert {path.name for path in (tmp_path / "installed").iterdir()} == installed
