"""Runs the model as its makers' libraries do. Needs the `train` extra."""

from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

import numpy as np

from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint import modules
from galvan_export.checkpoint.checkpoint import Checkpoint, Head
from galvan_export.verify import sample

_AUTO_CLASSES: dict[Head, str] = {
    "pooled": "AutoModel",
    "sequence": "AutoModelForSequenceClassification",
    "token": "AutoModelForTokenClassification",
    "replaced": "AutoModelForPreTraining",
    "span": "AutoModelForQuestionAnswering",
}


def installed(*packages: str) -> bool:
    return all(find_spec(package) for package in packages)


def can_run(checkpoint: Checkpoint) -> bool:
    if (
        checkpoint.source.onnx
        or "auto_map" in checkpoint.config
        or not installed("torch", "transformers")
    ):
        return False
    return checkpoint.head != "pooled" or installed("sentence_transformers") or _plain(checkpoint)


def _plain(checkpoint: Checkpoint) -> bool:
    """Whether the vector is just the mean or the first of the encoder's token vectors."""
    pooling, after = checkpoint.usage.pooling, checkpoint.modules.after_pooling
    simple = pooling is not None and pooling.modes in (("mean",), ("cls",))
    return simple and after in ([], [modules.Normalize()]) and not checkpoint.truncate_dim


def load_model(checkpoint: Checkpoint) -> Any:
    """The transformers model in float32. No code from the model's folder is run."""
    import torch
    import transformers

    _prepare(checkpoint)
    kind = _AUTO_CLASSES[checkpoint.head]
    if checkpoint.head == "pooled" and checkpoint.config.get("model_type") in ("t5", "mt5", "umt5"):
        kind = "AutoModelForTextEncoding"  # the encoder without its decoder
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            checkpoint.source.folder,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"transformers cannot load {checkpoint.source.name}: {error}") from error
    # transformers would fill these with random numbers. Only classifiers read the pooler.
    missing = [key for key in report["missing_keys"] if kind != "AutoModel" or "pooler" not in key]
    if missing:
        raise ModelError(f"{checkpoint.source.name} has no weight {min(missing)!r}.")
    return model.eval()


def outputs(checkpoint: Checkpoint) -> list[Floats]:
    """The original's outputs on the check sample, from its own tokenizer."""
    examples = sample.examples(sample.CHECK, checkpoint.usage.task)
    whole = checkpoint.head == "pooled" and installed("sentence_transformers")
    try:
        return (_from_sentence_transformers if whole else _from_transformers)(checkpoint, examples)
    except ModelError:
        raise
    except Exception as error:  # it runs the model's Python, which can raise anything
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"Cannot run the original {checkpoint.source.name}: {cause}") from error


def _from_sentence_transformers(checkpoint: Checkpoint, texts: list[Any]) -> list[Floats]:
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    _prepare(checkpoint)
    folder, pooling = str(checkpoint.source.folder), checkpoint.usage.pooling
    if pooling is None:
        raise ModelError(f"{folder} pools by itself, so its graph cannot be checked.")
    settings = {"dtype": torch.float32}
    if checkpoint.modules.pooling:
        loaded = SentenceTransformer(folder, device="cpu", model_kwargs=settings)
        steps: list[Any] = list(loaded)
    else:
        steps = [Transformer(folder, model_kwargs=settings), None]
    if pooling != checkpoint.modules.pooling:
        width = steps[0].get_embedding_dimension()
        steps[1] = Pooling(width, pooling.modes, include_prompt=pooling.include_prompt)
    if isinstance(steps[-1], Normalize):
        steps.pop()  # the engine's job, not the graph's
    model = SentenceTransformer(modules=steps, device="cpu", truncate_dim=checkpoint.truncate_dim)
    model.max_seq_length = checkpoint.usage.max_length
    if model.tokenizer.pad_token is None:  # it asks for one even when there is nothing to pad
        model.tokenizer.pad_token = model.tokenizer.eos_token
    return list(np.asarray(model.encode(texts, batch_size=1, show_progress_bar=False)))


def _from_transformers(checkpoint: Checkpoint, examples: list[Any]) -> list[Floats]:
    import torch
    from transformers import AutoTokenizer

    model, rows = load_model(checkpoint), []
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint.source.folder)
    for example in examples:
        limit = checkpoint.usage.max_length
        inputs = tokenizer([example], truncation=True, max_length=limit, return_tensors="pt")
        with torch.no_grad():
            row = output_of(model(**inputs), checkpoint.head)[0].numpy()
        if pooling := checkpoint.usage.pooling:
            row = row.mean(axis=0) if pooling.modes == ("mean",) else row[0]
        rows.append(row)
    return rows


def output_of(output: Any, head: Head) -> Any:
    """A model's output as token vectors, or as the logits that a bundle's graph gives."""
    import torch

    if head == "pooled":
        return output[0]
    if head == "span":
        return torch.stack([output.start_logits, output.end_logits], dim=-1)
    return output.logits[..., None] if head == "replaced" else output.logits


def _prepare(checkpoint: Checkpoint) -> None:
    """An installed package may teach transformers a model type, through an entry point."""
    for family in entry_points(
        group="galvan.families", name=str(checkpoint.config.get("model_type"))
    ):
        family.load()
    quieten()


def quieten() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
