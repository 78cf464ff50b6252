"""RoBERTa and XLM-R, which are BERT with positions that start after the padding id."""

from galvan_core.bundle.architecture import Dense
from galvan_export.families import bert
from galvan_export.families.family import Family, Heads, linear_token_heads
from galvan_export.tasks.task import Config


def _heads(_: Config) -> Heads:
    sequence = (
        Dense(linear="classifier.dense", nonlinearity="tanh"),
        Dense(linear="classifier.out_proj"),
    )
    return linear_token_heads() | {"sequence": sequence}


FAMILY = Family(prefixes=("roberta.",), layer=bert.layer, heads=_heads, positions="after_padding")
