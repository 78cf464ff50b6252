import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

from galvan.errors import ModelError
from galvan_core.bundle.architecture import Architecture
from galvan_export.exporter import export
from tests import models


def test_a_bundle_says_where_each_of_its_tensors_lies(tmp_path):
    checkpoint = models.checkpoint(tmp_path / "model", "modernbert")
    bundle = export(checkpoint, tmp_path / "bundle", against_original=False)
    architecture = Architecture.read(bundle.path)
    assert [layer.window for layer in architecture.layers] == [None, 4, None]
    for name, original in load_file(checkpoint / "model.safetensors").items():
        tensor = architecture.tensors[f"float32/{name}"]
        stored = np.memmap(
            bundle.path / "weights.bin", tensor.dtype, "r", tensor.offset, tensor.shape
        )
        assert_array_equal(stored, original)


def test_a_missing_architecture_is_none_and_a_broken_one_is_damage(tmp_path):
    assert Architecture.read(tmp_path) is None
    (tmp_path / "architecture.json").write_text('{"format": 1, "width": 8}')
    with pytest.raises(ModelError, match="is damaged"):
        Architecture.read(tmp_path)


def test_a_newer_architecture_asks_for_an_upgrade(tmp_path):
    (tmp_path / "architecture.json").write_text('{"format": 3, "experts": 8}')
    with pytest.raises(ModelError, match="Upgrade Galvan"):
        Architecture.read(tmp_path)
