"""Each encoder family as a description: its weights' names, and where it departs from BERT."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from galvan_export.checkpoint.checkpoint import Head

# A head is a list of steps: a linear layer's name, "norm:NAME", "act:NAME", or "act:$SETTING".
Steps = tuple[str, ...]
_SHARED_HEADS: dict[Head, Steps] = {"token": ("classifier",), "span": ("qa_outputs",)}


@dataclass(frozen=True, kw_only=True)
class Family:
    prefix: str
    heads: dict[Head, Steps]
    positions: Literal["absolute", "after_padding", "rotary"] = "absolute"
    pre_norm: bool = False
    gated: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    """The family's own names in config.json for settings that BERT names otherwise."""
    defaults: dict[str, Any] = field(default_factory=dict)

    words: str = "embeddings.word_embeddings"
    embedding_norm: str = "embeddings.LayerNorm"
    embedding_projection: str = ""
    relative_bias: str = ""
    final_norm: str = ""

    layer: str = "encoder.layer.{layer}."
    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    attention_out: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    output_norm: str = "output.LayerNorm"

    def read(self, config: dict[str, Any]) -> dict[str, Any]:
        """The config under BERT's names, with what it leaves out filled in as transformers does."""
        renamed = {ours: config[own] for ours, own in self.settings.items() if own in config}
        shared = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "pad_token_id": 1}
        read = shared | self.defaults | config | renamed
        return read | {"pad_token_id": 1} if read["pad_token_id"] is None else read


BERT = Family(
    prefix="bert.",
    heads=_SHARED_HEADS | {"sequence": ("pooler.dense", "act:tanh", "classifier")},
)
ELECTRA = Family(
    prefix="electra.",
    embedding_projection="embeddings_project",
    heads=_SHARED_HEADS
    | {
        "sequence": ("classifier.dense", "act:gelu", "classifier.out_proj"),
        "replaced": (
            "discriminator_predictions.dense",
            "act:$hidden_act",
            "discriminator_predictions.dense_prediction",
        ),
    },
)
ROBERTA = Family(
    prefix="roberta.",
    positions="after_padding",
    heads=_SHARED_HEADS | {"sequence": ("classifier.dense", "act:tanh", "classifier.out_proj")},
)
MPNET = replace(
    ROBERTA,
    prefix="mpnet.",
    relative_bias="encoder.relative_attention_bias",
    qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
    attention_out="attention.attn.o",
    attention_norm="attention.LayerNorm",
)
ALBERT = Family(
    prefix="albert.",
    defaults={"hidden_act": "gelu_new"},
    embedding_projection="encoder.embedding_hidden_mapping_in",
    layer="encoder.albert_layer_groups.{group}.albert_layers.0.",
    qkv=("attention.query", "attention.key", "attention.value"),
    attention_out="attention.dense",
    attention_norm="attention.LayerNorm",
    up="ffn",
    down="ffn_output",
    output_norm="full_layer_layer_norm",
    heads=_SHARED_HEADS | {"sequence": ("pooler", "act:tanh", "classifier")},
)
DISTILBERT = Family(
    prefix="distilbert.",
    settings={
        "hidden_size": "dim",
        "hidden_act": "activation",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
    },
    layer="transformer.layer.{layer}.",
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    attention_out="attention.out_lin",
    attention_norm="sa_layer_norm",
    up="ffn.lin1",
    down="ffn.lin2",
    output_norm="output_layer_norm",
    heads=_SHARED_HEADS | {"sequence": ("pre_classifier", "act:relu", "classifier")},
)
_MODERN_HEAD = ("head.dense", "act:$classifier_activation", "norm:head.norm", "classifier")
MODERNBERT = Family(
    prefix="model.",
    positions="rotary",
    pre_norm=True,
    gated=True,
    settings={"hidden_act": "hidden_activation", "layer_norm_eps": "norm_eps"},
    defaults={
        "layer_norm_eps": 1e-5,
        "classifier_activation": "gelu",
        "local_attention": 128,
        "global_attn_every_n_layers": 3,
        "global_rope_theta": 160_000.0,
        "local_rope_theta": 10_000.0,
    },
    words="embeddings.tok_embeddings",
    embedding_norm="embeddings.norm",
    final_norm="final_norm",
    layer="layers.{layer}.",
    qkv=("attn.Wqkv",),
    attention_out="attn.Wo",
    attention_norm="attn_norm",
    up="mlp.Wi",
    down="mlp.Wo",
    output_norm="mlp_norm",
    heads={"sequence": _MODERN_HEAD, "token": _MODERN_HEAD, "span": _MODERN_HEAD},
)

FAMILIES = {
    "bert": BERT,
    "electra": ELECTRA,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "mpnet": MPNET,
    "albert": ALBERT,
    "distilbert": DISTILBERT,
    "modernbert": MODERNBERT,
}
