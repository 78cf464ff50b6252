"""Decides from a model's own files, and the user's options, how the model is to be used."""

import re
from typing import Any, Literal

from galvan_core.bundle.choices import TaskName
from galvan_core.bundle.manifest import Pooling, Usage
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.modules import Normalize, read_modules
from galvan_export.checkpoint.source import Source
from galvan_export.options import ExportOptions

Head = Literal["pooled", "sequence", "token", "replaced", "span"]

_TASK_HEADS: dict[TaskName, tuple[Head, ...]] = {
    "rerank": ("sequence",),
    "classify": ("sequence",),
    "tag": ("token", "replaced"),
    "answer": ("span",),
}
_ARCHITECTURE_HEADS: dict[str, Head] = {
    "ForSequenceClassification": "sequence",
    "ForTokenClassification": "token",
    "ElectraForPreTraining": "replaced",
    "ForQuestionAnswering": "span",
    "ForQuestionAnsweringSimple": "span",
}
_GENERIC_TOKENIZERS = ("PreTrainedTokenizerFast", "TokenizersBackend")
_TYPED = ("bert", "electra", "albert", "xlnet")
# These count positions from just after the padding id, which uses up the first rows.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
# E5 was trained with these prompts, but its files declare none.
_E5_NAME = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?$", re.I)
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


class Checkpoint:
    """A source, understood: its config, head, modules and usage."""

    def __init__(self, source: Source, options: ExportOptions) -> None:
        self.source = source
        self.config: dict[str, Any] = source.read("config.json")
        self.tokenizer_config: dict[str, Any] = source.read("tokenizer_config.json")
        self._library_config: dict[str, Any] = source.read("config_sentence_transformers.json")
        self._refuse_the_unknown()
        self.modules = read_modules(source)
        self.truncate_dim: int | None = self._library_config.get("truncate_dim")
        self.pooling_is_stated = bool(options.pooling or self.modules.pooling)
        self._pooling_option = options.pooling
        self._notices: list[str] = []
        task, self.head = self._task_and_head(options.task)
        if options.pooling and task != "embed":
            raise ModelError(f"--pooling is for embedders; add --task embed for {source.name}.")
        self.usage = Usage(
            task=task,
            max_length=self._max_length(options.max_length),
            pooling=self._pooling(options) if task == "embed" else None,
            prompts=self._prompts() | options.prompts if task == "embed" else {},
            default_prompt=self._library_config.get("default_prompt_name"),
            similarity=self._similarity(),
            labels=self._labels(),
            activation=self._activation(task),
            token_types=self._token_types(task),
            padding_id=self.config.get("pad_token_id") or 0,
            truncation_side=self.tokenizer_config.get("truncation_side", "right"),
        )
        if task != "embed" and (self.usage.default_prompt or options.prompts):
            raise source.refuse(f"a prompt for the task {task}")

    @property
    def notices(self) -> list[str]:
        if self.pooling_is_stated or not self.usage.pooling:
            return self._notices
        dropped = (
            " An ONNX export often leaves out modules.json, its folders and the sentence_* and "
            "config_sentence_* files: copy them in from the original."
        )
        return [
            *self._notices,
            f"{self.source.name} declares no pooling, so its token vectors are averaged, over up "
            f"to {self.usage.max_length} tokens. To choose otherwise: --pooling, --max-length."
            + (dropped if self.source.onnx else ""),
        ]

    def add_notice(self, notice: str) -> None:
        self._notices.append(notice)

    def leave_pooling_to_the_graph(self) -> None:
        """For an adopted graph that gives one vector an input already."""
        declared = self.modules.pooling
        if self._pooling_option or (declared and not declared.include_prompt):
            raise ModelError(f"The ONNX file of {self.source.name} pools in its own way only.")
        self.usage = self.usage.model_copy(update={"pooling": None})

    def _refuse_the_unknown(self) -> None:
        if "auto_map" in self.tokenizer_config:
            raise self.source.refuse("tokenizer code of its own (auto_map)")
        if self.tokenizer_config.get("split_special_tokens"):
            raise self.source.refuse("split_special_tokens")
        if self.config.get("quantization_config"):
            raise self.source.refuse("quantised weights (quantization_config)")
        if "adapter_config.json" in self.source.files:
            raise self.source.refuse("an adapter that is not merged (adapter_config.json)")
        kind = self._library_config.get("model_type", "SentenceTransformer")
        if kind not in ("SentenceTransformer", "CrossEncoder"):
            raise self.source.refuse(f"the model type {kind}")

    def _task_and_head(self, wanted: TaskName | None) -> tuple[TaskName, Head]:
        architecture = (self.config.get("architectures") or [""])[0]
        head = next((h for end, h in _ARCHITECTURE_HEADS.items() if architecture.endswith(end)), "")
        if wanted == "embed" or (not wanted and (self.modules.pooling or not head)):
            return "embed", "pooled"
        if head == "sequence":  # with one output, it could be a reranker or a classifier of scores
            wanted = wanted or self.config.get("galvan_task")
        one_label = len(self._label_names()) == 1
        for task, heads in _TASK_HEADS.items():
            if head in heads and wanted in (None, task) and (one_label or task != "rerank"):
                return task, heads[heads.index(head)]
        raise ModelError(
            f"{self.source.name} is a {architecture or 'bare encoder'}, with no head for "
            f"--task {wanted}{' (one score for a pair)' if wanted == 'rerank' else ''}."
        )

    def _label_names(self) -> tuple[str, ...]:
        count = self.config.get("num_labels", 2)
        names = self.config.get("id2label") or {str(i): f"LABEL_{i}" for i in range(count)}
        return tuple(str(names[key]) for key in sorted(names, key=int))

    def _labels(self) -> tuple[str, ...]:
        if self.head == "replaced":
            return ("replaced",)
        return self._label_names() if self.head in ("sequence", "token") else ()

    def _activation(self, task: TaskName) -> Literal["softmax", "sigmoid", "identity"]:
        problem = self.config.get("problem_type")
        if task in ("embed", "answer") or (task == "classify" and problem == "regression"):
            return "identity"
        if len(self._labels()) == 1 or problem == "multi_label_classification":
            return "sigmoid"
        return "softmax"

    def _token_types(self, task: TaskName) -> bool:
        """Whether the second text of a pair is marked as such."""
        usual = 2 if self.config.get("model_type") in _TYPED else 0
        if (self.config.get("type_vocab_size", usual) or 0) < 2:
            return False
        if names := self.tokenizer_config.get("model_input_names"):
            return "token_type_ids" in names
        if self.tokenizer_config.get("tokenizer_class") not in _GENERIC_TOKENIZERS:
            return True
        if task != "embed":
            self.add_notice(
                f"As in transformers 5, {self.source.name} gets no token types. If it was trained "
                "with them, list token_type_ids under model_input_names in tokenizer_config.json."
            )
        return False

    @property
    def ceiling(self) -> int | None:
        """The most tokens that the model has positions for, if it has a table of them."""
        positions: int = (
            self.config.get("max_position_embeddings", self.config.get("n_positions")) or 0
        )
        if self.config.get("model_type") in _OFFSET_POSITIONS:
            positions -= (1 if (pad := self.config.get("pad_token_id")) is None else pad) + 1
        return positions if positions > 0 else None

    def _max_length(self, wanted: int | None) -> int:
        ceiling = self.ceiling or 1_000_000
        if wanted is not None:
            if not 8 <= wanted <= ceiling:
                raise ModelError(f"--max-length must be 8 to {ceiling} for {self.source.name}.")
            return wanted
        stated = self.modules.max_length or self.tokenizer_config.get("model_max_length")
        limit = int(min(stated or ceiling, ceiling))
        if limit == 1_000_000:
            raise ModelError(f"{self.source.name} states no length limit. Give --max-length.")
        return limit

    def _pooling(self, options: ExportOptions) -> Pooling:
        declared = self.modules.pooling
        if options.pooling:
            include_prompt = declared is None or declared.include_prompt
            return Pooling(modes=(options.pooling,), include_prompt=include_prompt)
        return declared or Pooling(modes=("mean",))

    def _prompts(self) -> dict[str, str]:
        declared: dict[str, str] = self._library_config.get("prompts") or {}
        prompts = {name: prompt for name, prompt in declared.items() if prompt}
        for alias in ("passage", "corpus"):
            if alias in prompts:
                prompts.setdefault("document", prompts[alias])
        names = (self.source.name, self.config.get("_name_or_path", ""))
        if not prompts and any(_E5_NAME.search(name) for name in names):
            return _E5_PROMPTS
        return prompts

    def _similarity(self) -> str:
        # On unit vectors, the dot product and Euclidean distance rank as the cosine does.
        declared: str = self._library_config.get("similarity_fn_name") or "cosine"
        unit = self.modules.after_pooling[-1:] == [Normalize()]
        return "cosine" if unit and declared in ("dot", "euclidean") else declared
