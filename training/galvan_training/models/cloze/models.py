"""The cloze family as transformers models: the encoder, and a head for each task."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel, initialization
from transformers.modeling_outputs import (
    BaseModelOutput,
    QuestionAnsweringModelOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)

from galvan_training.models.cloze.towers import (
    CombinationLayer,
    TowerBlock,
    relative_positions,
    sinusoids,
)


class ClozeConfig(PreTrainedConfig):
    model_type = "galvan-cloze"

    vocab_size: int = 30_000
    hidden_size: int = 1024
    num_hidden_layers: int = 6
    num_attention_heads: int = 16
    intermediate_size: int = 4096
    max_position_embeddings: int = 512
    dropout: float | int = 0.1
    initializer_range: float = 0.02
    pad_token_id: int | None = 0
    sep_token_id: int = 3
    query: str = "sum"
    combine: bool = True
    """Whether token vectors come from the combination layer, or are the sum of the towers'."""
    tie_word_embeddings: bool = True


class ClozePreTrainedModel(PreTrainedModel):
    config_class = ClozeConfig
    base_model_prefix = "cloze"


class ClozeModel(ClozePreTrainedModel):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config)
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)
        # A layer holds both towers' blocks at one depth. The towers share no weights.
        self.layers: Any = nn.ModuleList(
            nn.ModuleDict({"forwards": TowerBlock(config), "backwards": TowerBlock(config)})
            for _ in range(config.num_hidden_layers)
        )
        self.forward_norm = nn.LayerNorm(config.hidden_size)
        self.backward_norm = nn.LayerNorm(config.hidden_size)
        self.combination = CombinationLayer(config)
        self.post_init()

    def towers(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the left-to-right tower's states and the right-to-left tower's states."""
        width = self.config.hidden_size
        token_embeddings = self.embed_tokens(input_ids) * width**0.5
        positions = attention_mask.long().cumsum(1) - 1
        position_embeddings = sinusoids(positions, width).to(token_embeddings.dtype)
        embeddings = self.dropout(token_embeddings + position_embeddings)

        offsets = relative_positions(attention_mask)
        forward_mask = attention_mask[:, None, :] & (offsets <= 0)
        backward_mask = attention_mask[:, None, :] & (offsets >= 0)
        forwards = embeddings
        backwards = embeddings
        for layer in self.layers:
            forwards = layer["forwards"](forwards, forward_mask)
            backwards = layer["backwards"](backwards, backward_mask)
        return self.forward_norm(forwards), self.backward_norm(backwards)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any
    ) -> BaseModelOutput:
        mask = _boolean_mask(input_ids, attention_mask)
        forwards, backwards = self.towers(input_ids, mask)
        if self.config.combine:
            return BaseModelOutput(self.combination(forwards, backwards, mask, hide_self=False))
        states: Any = forwards + backwards
        return BaseModelOutput(states)


class ClozeForPreTraining(ClozePreTrainedModel):
    """The encoder with a language modelling head. The cloze objective computes its loss."""

    _tied_weights_keys = {"lm_head.weight": "cloze.embed_tokens.weight"}

    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config)
        self.cloze = ClozeModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> Any:
        """Return each token's logits, given all the other tokens."""
        mask = _boolean_mask(input_ids, attention_mask)
        forwards, backwards = self.cloze.towers(input_ids, mask)
        states = self.cloze.combination(forwards, backwards, mask, hide_self=True)
        return TokenClassifierOutput(logits=self.lm_head(states))


class _ClozeWithClassifier(ClozePreTrainedModel):
    accepts_loss_kwargs = False

    def __init__(self, config: ClozeConfig, *, input_states: int, outputs: int) -> None:
        super().__init__(config)
        self.cloze = ClozeModel(config)
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(input_states * config.hidden_size, outputs)
        self.post_init()

    def _init_weights(self, module: Any) -> None:
        super()._init_weights(module)
        # The classifier starts at zero, so that its first errors do not disturb the encoder.
        if module is self.classifier:
            initialization.zeros_(module.weight)

    def _states(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        states: Tensor = self.dropout(self.cloze(input_ids, attention_mask).last_hidden_state)
        return states


class ClozeForSequenceClassification(_ClozeWithClassifier):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, input_states=3, outputs=len(config.id2label or ()))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> SequenceClassifierOutput:
        """Classify from the first token, the first separator and the last token."""
        mask = _boolean_mask(input_ids, attention_mask).long()
        is_separator = (input_ids == self.config.sep_token_id).long()
        first_token = mask.argmax(1)
        first_separator = is_separator.argmax(1)
        last_token = mask.cumsum(1).argmax(1)
        positions = torch.stack([first_token, first_separator, last_token], 1)
        states = self._states(input_ids, attention_mask)
        boundaries = states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))
        logits = self.classifier(boundaries.flatten(1))
        loss = None if labels is None else self.loss_function(labels, logits, self.config)
        return SequenceClassifierOutput(loss, logits)


class ClozeForTokenClassification(_ClozeWithClassifier):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, input_states=1, outputs=len(config.id2label or ()))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> TokenClassifierOutput:
        logits = self.classifier(self._states(input_ids, attention_mask))
        loss = None if labels is None else self.loss_function(logits, labels, self.config)
        return TokenClassifierOutput(loss, logits)


class ClozeForQuestionAnswering(_ClozeWithClassifier):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, input_states=1, outputs=2)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        **_: Any,
    ) -> QuestionAnsweringModelOutput:
        logits = self.classifier(self._states(input_ids, attention_mask))
        start_logits, end_logits = logits.unbind(-1)
        loss = None
        if start_positions is not None:
            loss = self.loss_function(start_logits, end_logits, start_positions, end_positions)
        return QuestionAnsweringModelOutput(loss, start_logits, end_logits)


def _boolean_mask(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    if attention_mask is None:
        attention_mask = torch.ones_like(input_ids)
    return attention_mask.bool()
