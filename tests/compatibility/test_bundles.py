"""Bundles with an architecture.json run on every runtime. Never rewrite a folder of bundles/.

Each folder holds a tiny random model as a release exported it, and its original's vectors.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokenizer

FOLDERS = sorted(Path(__file__).with_name("bundles").iterdir())
TOLERANCES = {"float32": 1e-5, "int8": 0.02}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_bundle_gives_the_vectors_of_its_original(folder, runtime):
    bundle = Bundle.open(folder / "bundle")
    expected = json.loads((folder / "vectors.json").read_text())
    inputs = Tokenizer(bundle).encode(list(expected))
    vectors = np.array(runtime.load(bundle, "task").run(inputs, "embedding"))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    tolerance = TOLERANCES[bundle.manifest.precision]
    np.testing.assert_allclose(vectors, list(expected.values()), atol=tolerance)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_architecture_is_saved_in_the_oldest_format_that_holds_it(folder, tmp_path):
    Architecture.read(folder / "bundle").save(tmp_path)
    stored = json.loads((folder / "bundle" / "architecture.json").read_text())
    assert json.loads((tmp_path / "architecture.json").read_text()) == stored
