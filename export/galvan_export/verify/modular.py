"""Runs sentence-transformers' sparse, multi-vector and cross-encoder classes as the original."""

from typing import Any

import numpy as np

from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.verify import sample


def is_needed(checkpoint: Checkpoint) -> bool:
    """Whether transformers alone does not know all that the model computes."""
    return bool(checkpoint.modules.task or checkpoint.usage.template)


def outputs(checkpoint: Checkpoint, examples: list[Any]) -> list[Floats]:
    import torch
    from sentence_transformers import CrossEncoder, MultiVectorEncoder, SparseEncoder

    task = checkpoint.usage.task
    classes: dict[str, Any] = {"sparse": SparseEncoder, "multi": MultiVectorEncoder}
    model = classes.get(task, CrossEncoder)(
        str(checkpoint.source.folder), device="cpu", model_kwargs={"dtype": torch.float32}
    )
    model.max_seq_length = checkpoint.usage.max_length
    if model.tokenizer.pad_token is None:  # It asks for one even when there is nothing to pad.
        model.tokenizer.pad_token = model.tokenizer.eos_token
    with torch.no_grad():
        if task == "sparse":
            return [_forward(model, text)["sentence_embedding"][0].numpy() for text in examples]
        if task == "multi":
            return _token_vectors(checkpoint, model, examples)
        _give_template(checkpoint, model)
        return [_forward(model, pair)["scores"].reshape(1).numpy() for pair in examples]


def _forward(model: Any, example: Any) -> Any:
    return model.eval()(model.preprocess([example]))


def _token_vectors(checkpoint: Checkpoint, model: Any, texts: list[str]) -> list[Floats]:
    """The engine skips tokens and normalises, so those modules are not run."""
    usage = checkpoint.usage
    assert usage.multi_vector
    modules = [module for module in model.eval() if type(module).__name__ != "MultiVectorMask"]
    results = []
    for index, text in enumerate(texts):
        side = sample.side_of(index)
        length = usage.multi_vector.query_length if side == "query" else usage.max_length
        prompt = usage.prompts.get(side)
        features = model.preprocess([text], prompt=prompt, task=side, max_length=length)
        for module in modules[:-1]:
            features = module(features)
        results.append(np.asarray(features["token_embeddings"][0]))
    return results


def _give_template(checkpoint: Checkpoint, model: Any) -> None:
    """The bundle's template has its instruction in it, and may be one that no file holds."""
    template = checkpoint.usage.template
    if template is None:
        return
    transformer = model[0]
    transformer.tokenizer.chat_template = (
        "{{ before }}{{ messages[0].content }}{{ between }}{{ messages[1].content }}{{ after }}"
    )
    transformer.input_formatter.message_format = "flat"
    transformer.modality_config["message"] = transformer.modality_config["text"]
    transformer.processing_kwargs = {"chat_template": template.model_dump()}
