import re
import sys
from pathlib import Path

import pytest

from galvan_export.exporter import export
from tests import models
from tests.servers import serving_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    kilobytes = int(re.search(r"VmHWM:\s+(\d+)", status)[1])
    return kilobytes / 1000


@pytest.mark.slow
def test_memory_levels_off_and_loading_does_not_copy_the_weights(tmp_path, embedder_folder):
    flags = ["--data", tmp_path / "data", "--cache-mb", 0, "--no-token-ids"]
    small = export(embedder_folder, tmp_path / "small", against_original=False)
    with serving_process(*flags, "--model", small.path) as (process, http):
        peaks = [peak_mb(process)]
        for seed in range(200):  # Each batch has a new shape.
            texts = models.sentences(1 + seed * 7 % 90, seed, longest=3 + seed % 60)
            http.post("/embed", json={"inputs": texts}).raise_for_status()
            peaks.append(peak_mb(process))
    assert peaks[-1] - peaks[60] < 10
    folder = models.checkpoint(tmp_path / "model", vocab_size=1_000_000)  # This is 128 MB.
    large = export(folder, tmp_path / "large", against_original=False)
    with serving_process(*flags, "--model", large.path) as (process, _):
        assert peak_mb(process) - peaks[0] < 1.2 * large.size / 1e6
