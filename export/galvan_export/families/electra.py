"""ELECTRA's discriminator, which is BERT with embeddings that may be narrower than its layers."""

from galvan_core.bundle.architecture import Dense
from galvan_export.families import bert
from galvan_export.families.family import NONLINEARITIES, Family, Heads, linear_token_heads
from galvan_export.tasks.task import Config


def _heads(config: Config) -> Heads:
    sequence = (
        Dense(linear="classifier.dense", nonlinearity="gelu"),
        Dense(linear="classifier.out_proj"),
    )
    nonlinearity = NONLINEARITIES[config["hidden_act"]]
    replaced = (
        Dense(linear="discriminator_predictions.dense", nonlinearity=nonlinearity),
        Dense(linear="discriminator_predictions.dense_prediction"),
    )
    return linear_token_heads() | {"sequence": sequence, "replaced": replaced}


FAMILY = Family(
    prefixes=("electra.",),
    layer=bert.layer,
    heads=_heads,
    embedding_projection="embeddings_project",
)
