"""The settings that several tasks share. A task's own settings are in its module."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from galvan_training.loop.settings import LoopSettings


class TuningSettings(LoopSettings):
    learning_rate: PositiveFloat = 1e-4
    epochs: PositiveFloat | None = None
    """Passes over the examples. If no budget is given, the task's default applies."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 0.8
    """Each layer's learning rate, as a fraction of that of the layer above it."""
    new_rate: PositiveFloat = 5
    """The learning rate's multiplier for weights that the base model does not have."""
    keep_layers: PositiveInt | None = None
    max_length: Annotated[int, Field(ge=8)] | None = None
    """The token limit in training. The saved model keeps the base model's, if that is larger."""
    attention_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """Any value above zero turns off the CPU's fused attention."""
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    most_held_out: PositiveInt = 1000


class RetrievalSettings(TuningSettings):
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    most_held_out: PositiveInt = 500
    split: str = "train"
    """Which of a BEIR folder's judgements to train on."""
    sentences: Annotated[int, Field(ge=0, le=8)] = 1
    """How many sentences of each passage become queries, if the data is plain documents."""
    negatives: Annotated[int, Field(ge=0, le=50)] | None = None
    """Negatives for each positive. The data's own come first, and the rest are mined."""
    retriever: str | None = None
    """The embedder that mines negatives."""
