"""Reads a reranker that is a causal language model, and the template that its pairs are put in."""

from typing import Any

import tokenizers

from galvan_core.bundle.architecture import Dense
from galvan_core.bundle.manifest import Pooling, Template
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError, summarize
from galvan_export.checkpoint.module_files import (
    Modules,
    output_embedding,
    read_settings,
    transformer_files,
)
from galvan_export.checkpoint.source import ModelFiles
from galvan_export.checkpoint.weights import Weights

_VERDICT = "verdict"
# Qwen3's rerankers were trained with these words, which their first files do not hold.
_QWEN3_INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
_QWEN3_SYSTEM = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    'the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
)
_QWEN3_ANSWER = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
# A template that trims, cuts or escapes its texts gives itself away on one of these pairs.
_PROBES = (("", ""), (' <A> "b" &\n' * 2000, "\n c\\D " * 4000))


def read_logit_score(source: ModelFiles, folder: str, modules: Modules) -> None:
    known = ("true_token_id", "false_token_id")
    fixed = {"module_input_name": "causal_logits"}
    settings = read_settings(source, f"{folder}/config.json", known, fixed)
    _add_verdict(source, modules, settings["true_token_id"], settings.get("false_token_id"))


def read_raw_reranker(source: ModelFiles, modules: Modules, instruction: str | None) -> None:
    """Read a bare language model that answers "yes" or "no"."""
    modules.template = _chat_template(source, instruction)
    if modules.template is None and source.read("config.json").get("model_type") == "qwen3":
        request = f"<|im_start|>user\n<Instruct>: {instruction or _QWEN3_INSTRUCTION}\n<Query>: "
        modules.template = Template(
            before=_QWEN3_SYSTEM + request, between="\n<Document>: ", after=_QWEN3_ANSWER
        )
        modules.notices.append(
            f"{source.name} has no template for a query and a document, so it gets "
            "Qwen3-Reranker's. Its scores are wrong if it was trained with another."
        )
    if modules.template is None:
        raise ModelError(
            f"{source.name} is a causal language model. To rerank, it needs a chat template with "
            'the roles "query" and "document". To embed with it, give --task embed.'
        )
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(source.folder / "tokenizer.json"))
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise ModelError(f"Cannot read the tokenizer of {source.name}: {error}.") from error
    yes_id, no_id = tokenizer.token_to_id("yes"), tokenizer.token_to_id("no")
    if yes_id is None or no_id is None:
        raise ModelError(f'{source.name} cannot rerank, since "yes" or "no" is not one token.')
    _add_verdict(source, modules, yes_id, no_id)


def read_template(source: ModelFiles, modules: Modules, instruction: str | None) -> None:
    """Read the template of a reranker whose modules say that it is given messages."""
    modules.template = _chat_template(source, instruction)
    if modules.template is None:
        raise source.unsupported('a chat template without the roles "query" and "document"')


def _add_verdict(source: ModelFiles, modules: Modules, yes_id: int, no_id: int | None) -> None:
    """The score is the difference of two logits, so it takes only two rows of the output matrix."""
    if source.read("config.json").get("final_logit_softcapping"):
        raise source.unsupported("final_logit_softcapping")

    def weight(weights: Weights) -> Floats:
        matrix = output_embedding(weights, "lm_head")
        if "lm_head.bias" in weights or max(yes_id, no_id or 0) >= len(matrix):
            raise source.unsupported("a verdict that is not a row of its output matrix")
        row: Floats = matrix[yes_id] - (0 if no_id is None else matrix[no_id])
        return row[None]

    modules.task = "rerank"
    modules.pooling = Pooling(modes=("lasttoken",))
    modules.steps = [Dense(linear=_VERDICT)]
    modules.computed_weights[f"{_VERDICT}.weight"] = weight


def _chat_template(source: ModelFiles, instruction: str | None) -> Template | None:
    """Return what the chat template puts around a pair, or None if it has no place for one."""
    query, document = "\ue000query\ue000", "\ue000document\ue000"
    rendered = _render(source, instruction, query, document)
    before, _, rest = rendered.partition(query)
    between, found, after = rest.partition(document)
    if not found:
        return None
    for query, document in _PROBES:
        expected = before + query + between + document + after
        if _render(source, instruction, query, document) != expected:
            raise source.unsupported(
                "a chat template that changes or repeats the texts it is given"
            )
    return Template(before=before, between=between, after=after)


def _render(source: ModelFiles, instruction: str | None, query: str, document: str) -> str:
    """Render the messages as transformers does, in a sandbox. Serving needs only the result."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    tokenizer_config = source.read("tokenizer_config.json")
    file = source.folder / "chat_template.jinja"
    text = file.read_text("utf-8") if file.exists() else tokenizer_config.get("chat_template") or ""
    variables: dict[str, Any] = {"add_generation_prompt": False}
    for key, token in tokenizer_config.items():
        if key.endswith("_token") and token:
            variables[key] = token["content"] if isinstance(token, dict) else token
    is_structured = False
    for settings in map(source.read, transformer_files(source)):
        message = settings.get("modality_config", {}).get("message", {})
        is_structured = message.get("format") == "structured"
        variables |= (settings.get("processing_kwargs") or {}).get("chat_template", {})

    contents = {"system": instruction} if instruction else {}
    contents |= {"query": query, "document": document}
    variables["messages"] = [
        {"role": role, "content": [{"type": "text", "text": content}] if is_structured else content}
        for role, content in contents.items()
    ]
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    try:
        return environment.from_string(text).render(variables)
    except Exception as error:  # A template can raise anything.
        raise source.unsupported(f"a chat template that fails ({summarize(error)})") from error
