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

from galvan_training.models.cloze.towers import Combination, Storey, sinusoids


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


class _Cloze(PreTrainedModel):
    config_class = ClozeConfig
    base_model_prefix = "cloze"

    def _init_weights(self, module: Any) -> None:
        super()._init_weights(module)
        if isinstance(module, _Head):
            initialization.zeros_(module.weight)


class _Head(nn.Linear):
    """Starts at zero, so that its first errors do not disturb the encoder."""


class ClozeModel(_Cloze):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config)
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Storey(config) for _ in range(config.num_hidden_layers))
        self.forward_norm, self.backward_norm = (nn.LayerNorm(config.hidden_size) for _ in range(2))
        self.combination = Combination(config)
        self.post_init()

    def towers(self, ids: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """States that have read the text up to each token, and from each token on."""
        width = self.config.hidden_size
        tokens = self.embed_tokens(ids) * width**0.5
        places = sinusoids(real.long().cumsum(1) - 1, width).to(tokens.dtype)
        forwards = backwards = self.dropout(tokens + places)
        for storey in self.layers:
            forwards, backwards = storey(forwards, backwards, real)
        return self.forward_norm(forwards), self.backward_norm(backwards)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any
    ) -> BaseModelOutput:
        real = _real(input_ids, attention_mask)
        forwards, backwards = self.towers(input_ids, real)
        if self.config.combine:
            return BaseModelOutput(self.combination(forwards, backwards, real, blind=False))
        states: Any = forwards + backwards
        return BaseModelOutput(states)


class ClozeForPreTraining(_Cloze):
    """Holds the weights. Its loss is the cloze objective's."""

    _tied_weights_keys = {"lm_head.weight": "cloze.embed_tokens.weight"}

    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config)
        self.cloze = ClozeModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> Any:
        """Each token's logits, given all the others."""
        real = _real(input_ids, attention_mask)
        states = self.cloze.combination(*self.cloze.towers(input_ids, real), real, blind=True)
        return TokenClassifierOutput(logits=self.lm_head(states))


class _WithHead(_Cloze):
    accepts_loss_kwargs = False

    def __init__(self, config: ClozeConfig, states: int, outputs: int) -> None:
        super().__init__(config)
        self.cloze, self.dropout = ClozeModel(config), nn.Dropout(config.dropout)
        self.classifier = _Head(states * config.hidden_size, outputs)
        self.post_init()

    def _states(self, ids: Tensor, mask: Tensor | None) -> Tensor:
        states: Tensor = self.dropout(self.cloze(ids, mask).last_hidden_state)
        return states


class ClozeForSequenceClassification(_WithHead):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, 3, len(config.id2label or ()))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **_: Any,
    ) -> SequenceClassifierOutput:
        """Reads the first token, the first separator, which parts a pair, and the last token."""
        real = _real(input_ids, attention_mask).long()
        separators = (input_ids == self.config.sep_token_id).long()
        places = torch.stack([real.argmax(1), separators.argmax(1), real.cumsum(1).argmax(1)], 1)
        states = self._states(input_ids, attention_mask)
        boundaries = states.gather(1, places[..., None].expand(-1, -1, states.shape[-1]))
        logits = self.classifier(boundaries.flatten(1))
        loss = None if labels is None else self.loss_function(labels, logits, self.config)
        return SequenceClassifierOutput(loss, logits)


class ClozeForTokenClassification(_WithHead):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, 1, len(config.id2label or ()))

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


class ClozeForQuestionAnswering(_WithHead):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__(config, 1, 2)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        **_: Any,
    ) -> QuestionAnsweringModelOutput:
        starts, ends = self.classifier(self._states(input_ids, attention_mask)).unbind(-1)
        loss = None
        if start_positions is not None:
            loss = self.loss_function(starts, ends, start_positions, end_positions)
        return QuestionAnsweringModelOutput(loss, starts, ends)


def _real(ids: Tensor, mask: Tensor | None) -> Tensor:
    return (torch.ones_like(ids) if mask is None else mask).bool()
