"""Runs the model as its makers' libraries do. This needs the `train` extra."""

from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

import numpy as np

from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError, summarize
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.vocabulary import build_tokenizer
from galvan_export.tasks.embed import POOLED
from galvan_export.verify import modular, sample

_ENCODER_DECODERS = ("t5", "mt5", "umt5")


def installed(*packages: str) -> bool:
    return all(find_spec(package) for package in packages)


def needs_own_code(checkpoint: Checkpoint) -> bool:
    """Whether the model brings code of its own, and transformers has no class to stand for it."""
    config = checkpoint.config
    if "auto_map" not in config:
        return False
    # Such a model borrows a known model_type, whose class would ignore this setting.
    if config.get("position_embedding_type") in ("alibi", "rotary"):
        return True
    if not installed("transformers"):
        return True
    from transformers import CONFIG_MAPPING

    return config.get("model_type") not in CONFIG_MAPPING


def can_run(checkpoint: Checkpoint) -> bool:
    if checkpoint.source.onnx or needs_own_code(checkpoint):
        return False
    if not installed("torch", "transformers"):
        return False
    if modular.is_needed(checkpoint):
        return installed("sentence_transformers")
    if checkpoint.head is not POOLED:
        return True
    return installed("sentence_transformers") or _has_plain_pooling(checkpoint)


def load_model(checkpoint: Checkpoint) -> Any:
    """Return the transformers model in float32. No code from the model's folder is run."""
    import torch
    import transformers

    _prepare_transformers(checkpoint)
    auto_class = checkpoint.head.auto_class
    if checkpoint.head is POOLED and checkpoint.config.get("model_type") in _ENCODER_DECODERS:
        auto_class = "AutoModelForTextEncoding"  # This loads the encoder without its decoder.
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            checkpoint.source.folder,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"transformers cannot load {checkpoint.source.name}: {error}") from error
    # transformers fills missing weights with random numbers.
    missing = report["missing_keys"]
    if auto_class == "AutoModel":  # Only classifiers read the pooler.
        missing = [key for key in missing if "pooler" not in key]
    if missing:
        raise ModelError(f"{checkpoint.source.name} has no weight {min(missing)!r}.")
    return model.eval()


def outputs(checkpoint: Checkpoint) -> list[Floats]:
    """Return the original's outputs on the check sample, tokenised by its own tokenizer."""
    examples = sample.examples(sample.CHECK, checkpoint.usage)
    try:
        if modular.is_needed(checkpoint):
            _prepare_transformers(checkpoint)
            return modular.outputs(checkpoint, examples)
        if not build_tokenizer(checkpoint).encode("").ids:
            examples = [example for example in examples if example != ""]
        if checkpoint.head is POOLED and installed("sentence_transformers"):
            return _from_sentence_transformers(checkpoint, examples)
        return _from_transformers(checkpoint, examples)
    except ModelError:
        raise
    except Exception as error:  # This runs the model's Python, which can raise anything.
        name = checkpoint.source.name
        raise ModelError(f"Cannot run the original {name}: {summarize(error)}") from error


def quieten() -> None:
    """Switch off transformers' warnings and progress bars."""
    from transformers.utils import logging

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def _has_plain_pooling(checkpoint: Checkpoint) -> bool:
    """Whether the vector is just the mean or the first of the encoder's token vectors."""
    pooling = checkpoint.usage.pooling
    if pooling is None or pooling.modes not in (("mean",), ("cls",)):
        return False
    return not checkpoint.modules.head and not checkpoint.truncate_dim


def _from_sentence_transformers(checkpoint: Checkpoint, texts: list[Any]) -> list[Floats]:
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    _prepare_transformers(checkpoint)
    folder = str(checkpoint.source.folder)
    pooling = checkpoint.usage.pooling
    if pooling is None:
        raise ModelError(f"{folder} does its own pooling, so its graph cannot be checked.")
    settings = {"dtype": torch.float32}
    modules: list[Any]
    if checkpoint.modules.pooling:
        modules = list(SentenceTransformer(folder, device="cpu", model_kwargs=settings))
    else:
        modules = [Transformer(folder, model_kwargs=settings)]
    if pooling != checkpoint.modules.pooling:
        width = modules[0].get_embedding_dimension()
        modules[1:2] = [Pooling(width, pooling.modes, include_prompt=pooling.include_prompt)]
    if isinstance(modules[-1], Normalize):
        modules.pop()  # The engine does this, not the graph.
    model = SentenceTransformer(modules=modules, device="cpu", truncate_dim=checkpoint.truncate_dim)
    model.max_seq_length = checkpoint.usage.max_length
    if model.tokenizer.pad_token is None:  # It asks for one even when there is nothing to pad.
        model.tokenizer.pad_token = model.tokenizer.eos_token
    return list(np.asarray(model.encode(texts, batch_size=1, show_progress_bar=False)))


def _from_transformers(checkpoint: Checkpoint, examples: list[Any]) -> list[Floats]:
    import torch
    from transformers import AutoTokenizer

    model = load_model(checkpoint)
    tokenizer: Any = AutoTokenizer.from_pretrained(
        checkpoint.source.folder, trust_remote_code=False
    )
    usage = checkpoint.usage
    results = []
    for example in examples:
        inputs = tokenizer(
            [example], truncation=True, max_length=usage.max_length, return_tensors="pt"
        )
        with torch.no_grad():
            result = checkpoint.head.read_output(model(**inputs))[0].numpy()
        if usage.pooling:
            result = result.mean(axis=0) if usage.pooling.modes == ("mean",) else result[0]
        results.append(result)
    return results


def _prepare_transformers(checkpoint: Checkpoint) -> None:
    # An installed package may teach transformers a model type, through an entry point.
    model_type = str(checkpoint.config.get("model_type"))
    for family in entry_points(group="galvan.families", name=model_type):
        family.load()
    quieten()
