"""What is particular to the native runtime, beyond the contract suite and the families."""

import json
import shutil
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from galvan import ExportOptions
from galvan.errors import InferenceError, ModelError
from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.runtime.native.library import instruction_sets
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.runtime.selection import select_runtime
from galvan_export.cache import find_bundle
from tests import models
from tests.models import TEXTS, expected_vectors, sentences

MANY_TEXTS = TEXTS + sentences(12, longest=150)


@pytest.fixture(scope="module", params=["mpnet", "modernbert"])
def wide_folder(request, tmp_path_factory):
    """With heads this wide and inputs this long, int8 attention is computed in 16-bit words."""
    folder = tmp_path_factory.mktemp("wide")
    models.checkpoint(folder, request.param, num_attention_heads=1)
    models.edit_json(folder / "tokenizer_config.json", model_max_length=190)
    return folder


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.999999), ("int8", 0.999)])
def test_neither_batch_nor_threads_change_one_bit(wide_folder, instruction_set, precision, least):
    bundle = find_bundle(str(wide_folder), ExportOptions(precision=precision))
    inputs = Tokenizer(bundle).encode(MANY_TEXTS)
    session = NativeRuntime(instruction_set, lone_threads=3).load(bundle, "task")
    together = np.array(session.run(inputs, "embedding"))
    assert_array_equal(session.run(inputs, "embedding", lone=True), together)
    for tokens, vector in zip(inputs, together, strict=True):
        assert_array_equal(session.run([tokens], "embedding")[0], vector)
        assert_array_equal(session.run([tokens], "embedding", lone=True)[0], vector)
    products = (together * expected_vectors(wide_folder, MANY_TEXTS)).sum(axis=1)
    assert (products / np.linalg.norm(together, axis=1)).mean() > least


def test_8_bit_weights_are_exported_only_where_they_can_be_checked(
    embedder_folder, monkeypatch, tmp_path
):
    for name in instruction_sets():
        monkeypatch.setenv("GALVAN_INSTRUCTION_SET", name)
        monkeypatch.setenv("GALVAN_CACHE", str(tmp_path / name))
        bundle = find_bundle(str(embedder_folder), ExportOptions(precision="int8"))
        tensors = Architecture.read(bundle.path).tensors
        has_8_bits = any(tensor.startswith("full_int8/") for tensor in tensors)
        assert has_8_bits == (name not in ("avx2", "avx512"))


def test_weights_are_held_once_and_a_run_keeps_no_memory(embedder_folder):
    bundle = find_bundle(str(embedder_folder))
    inputs = Tokenizer(bundle).encode(TEXTS)
    runtime = select_runtime("native")
    task_session = runtime.load(bundle, "task")
    task_session.run(inputs, "embedding")
    tracemalloc.start()
    try:
        token_session = runtime.load(bundle, "tokens")
        for _ in range(20):
            task_session.run(inputs, "embedding")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000  # The layers' weights take 100 kB, and so does a workspace.
    assert token_session.run(inputs, "layer_0")[0].shape == (2, 32)


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (Tokens(np.zeros(0, np.int32)), "empty"),
        (Tokens(np.zeros(models.MAX_LENGTH + 1, np.int32)), "longer than"),
        (Tokens(np.array([-1], np.int32)), "outside the model's table"),
    ],
)
def test_an_input_that_does_not_fit_is_an_error(embedder_folder, tokens, message):
    session = select_runtime("native").load(find_bundle(str(embedder_folder)), "task")
    with pytest.raises(InferenceError, match=message):
        session.run([tokens], "embedding")


def edited_copy(bundle, folder, edit):
    shutil.copytree(bundle.path, folder, dirs_exist_ok=True)
    architecture = json.loads((folder / "architecture.json").read_text())
    edit(architecture)
    (folder / "architecture.json").write_text(json.dumps(architecture))
    return Bundle.open(folder)


UP = "float32/encoder.layer.1.intermediate.dense.weight"
POSITIONS = "float32/embeddings.position_embeddings.weight"


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.update(width=64),
        lambda model: model.update(attention_heads=5),
        lambda model: model.update(max_length=500),
        lambda model: model.update(positions_after=190),
        lambda model: model.update(gated=True),
        lambda model: model.update(pooling=None),
        lambda model: model["layers"].pop(),
        lambda model: model["layers"][0]["qkv"].pop(),
        lambda model: model["layers"][0].update(rope_theta=10.0),
        lambda model: model["tensors"].pop(UP),
        lambda model: model["tensors"][UP].update(shape=[32, 64]),
        lambda model: model["tensors"][UP].update(shape=[65, 32]),
        lambda model: model["tensors"][UP].update(dtype="int8"),
        lambda model: model["tensors"][UP].update(offset=10**9),
        lambda model: model["tensors"][UP].update(offset=-4096),
        lambda model: model["tensors"][POSITIONS].update(offset=1),
        lambda model: model["tensors"][POSITIONS].update(shape=[10, 32]),
        lambda model: model["tensors"][POSITIONS].update(shape=[10**12, 32]),
    ],
)
def test_shapes_and_offsets_that_do_not_fit_are_damage(embedder_folder, tmp_path, edit):
    bundle = edited_copy(find_bundle(str(embedder_folder)), tmp_path, edit)
    with pytest.raises(ModelError, match="is damaged"):
        select_runtime("native").load(bundle, "task")


def numbers_in(value):
    """Yield each container that holds a whole number or a null, with that one's key."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from numbers_in(inner)
        elif inner is None or isinstance(inner, int):
            yield value, key


@settings(max_examples=200)
@given(data=st.data(), precision=st.sampled_from(["float32", "int8"]))
def test_no_edited_number_can_crash_it(wide_folder, tmp_path_factory, data, precision):
    def edit(architecture):
        settings_only = [(architecture, key) for key in architecture if key != "tensors"]
        container, key = data.draw(
            st.sampled_from(list(numbers_in(architecture))) | st.sampled_from(settings_only)
        )
        container[key] = data.draw(st.integers(-2, 70) | st.integers(-(2**65), 2**65))

    original = find_bundle(str(wide_folder), ExportOptions(precision=precision))
    inputs = Tokenizer(original).encode(TEXTS)
    bundle = edited_copy(original, tmp_path_factory.getbasetemp() / "edited", edit)
    with suppress(ModelError, InferenceError):
        assert len(select_runtime("native").load(bundle, "task").run(inputs, "embedding")) == len(
            TEXTS
        )


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("pooling", ["mean", "max", "cls"])
def test_a_number_that_is_not_finite_reaches_the_output(
    embedder_folder, tmp_path, precision, pooling
):
    """The table of words is mapped, not read, so damage to it is found only in this way."""
    original = find_bundle(
        str(embedder_folder), ExportOptions(precision=precision, pooling=pooling)
    )
    bundle = edited_copy(original, tmp_path, lambda _: None)
    table = Architecture.read(tmp_path).tensors["float32/embeddings.word_embeddings.weight"]
    words = np.memmap(tmp_path / "weights.bin", np.float32, "r+", table.offset, table.shape)
    healthy, damaged = Tokenizer(bundle).encode(["red fish", "red cat"])
    words[damaged.ids[2], 5] = np.nan
    words.flush()
    results = select_runtime("native").load(bundle, "task").run([healthy, damaged], "embedding")
    assert [np.isfinite(vector).all() for vector in results] == [True, False]
