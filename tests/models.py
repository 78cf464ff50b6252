"""Tiny random models, saved as their libraries save them, and those libraries' answers.

torch is imported inside the functions, so that tests which need no model do not wait for it.
"""

import json
import string
from functools import cache

import numpy as np

MAX_LENGTH = 48
WORDS = (  # noqa: SIM905
    "the a of and in on is was to query passage bank river money cat dog sat mat red green blue "
    "paris london city capital france england water fish bird tree house road light night day"
).split()
TEXTS = [
    "",
    "The cat sat on the mat.",
    "bank",
    "東京は日本の首都です。 Привет, мир! Café 🙂",
    "  spaces,\ttabs\nand a written [PAD] <pad> token ",
    " ".join(WORDS[i * 7 % len(WORDS)] for i in range(150)),
]

_DECODER = {"num_key_value_heads": 2, "head_dim": 12, "rope_theta": 300.0}
_FAMILY_SETTINGS = {
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "distilbert": {"hidden_dim": 64},
    "modernbert": {"local_attention": 8, "global_attn_every_n_layers": 2}
    | dict.fromkeys(("bos_token_id", "cls_token_id"), 0)
    | dict.fromkeys(("eos_token_id", "sep_token_id"), 2),
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 8,
        "max_relative_positions": 30,
        "pos_att_type": "p2c|c2p",
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
    },
    "gte": {"type_vocab_size": 2},
    "llama": _DECODER,
    "mistral": _DECODER | {"sliding_window": 7},
    "qwen2": _DECODER | {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    "qwen3": _DECODER,
    "gemma3_text": _DECODER
    | {
        "use_bidirectional_attention": True,
        "query_pre_attn_scalar": 20,
        "sliding_window": 10,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 40.0,
    },
}


def word_piece_tokenizer():
    import transformers

    letters = string.ascii_lowercase + string.digits
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *".,:!?東京日本"]
    tokens = dict.fromkeys(tokens + [f"##{letter}" for letter in letters])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return transformers.BertTokenizer(vocab=vocabulary, model_max_length=MAX_LENGTH)


def byte_tokenizer():
    import transformers

    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    untrained = transformers.RobertaTokenizer(
        vocab={token: index for index, token in enumerate(special)},
        merges=[],
        model_max_length=MAX_LENGTH,
    )
    return untrained.train_new_from_iterator([" ".join(WORDS)] * 3, 360, show_progress=False)


def randomize(model):
    """New weights are tiny and new biases zero, which would hide faults."""
    import torch

    norm_mean = 0.0 if model.config.model_type == "gemma3_text" else 1.0  # Gemma adds the 1.
    with torch.no_grad():
        for name, weight in model.named_parameters():
            is_scale = "norm" in name.lower() and name.endswith("weight")
            if weight.requires_grad:
                weight.normal_(norm_mean if is_scale else 0.0, 0.15)


def checkpoint(folder, family="bert", head="", *, seed=0, **settings):
    """Save a model of `family` with the head of `AutoModelFor{head}`."""
    import torch
    import transformers

    torch.manual_seed(seed)
    decoders = ("llama", "mistral", "qwen2", "qwen3", "gemma3_text")
    byte_level = family in ("roberta", "xlm-roberta", "modernbert", *decoders)
    tokenizer = byte_tokenizer() if byte_level else word_piece_tokenizer()
    if family in ("distilbert", "mpnet", "gpt2"):
        tokenizer = transformers.DistilBertTokenizer(
            vocab=tokenizer.get_vocab(), model_max_length=MAX_LENGTH
        )
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
    family_settings = _FAMILY_SETTINGS.get(family, {})
    shared = {"vocab_size": len(tokenizer), "pad_token_id": 1, "intermediate_size": 64}
    shared |= {"max_position_embeddings": 200}
    config = transformers.AutoConfig.for_model(
        family, **(sizes | shared | family_settings | settings)
    )
    auto_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    model = auto_class.from_config(config)
    randomize(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def sentence_model(
    folder, family="bert", *, pooling="mean", after=None, prompts=None, include_prompt=True, seed=0
):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    encoder = Transformer(str(checkpoint(folder / "encoder", family, seed=seed)))
    modules = [encoder, Pooling(32, pooling, include_prompt=include_prompt)]
    modules += [Normalize()] if after is None else after
    SentenceTransformer(modules=modules, prompts=prompts).save(
        str(folder / "model"), create_model_card=False
    )
    return folder / "model"


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@cache
def _loaded(kind, folder):
    return kind(str(folder))


def expected_vectors(folder, texts, **options):
    from sentence_transformers import SentenceTransformer

    model = _loaded(SentenceTransformer, folder)
    return model.encode(list(texts), **({"normalize_embeddings": True} | options))


def expected_logits(folder, query, documents):
    import torch
    from sentence_transformers import CrossEncoder

    pairs = [(query, document) for document in documents]
    return _loaded(CrossEncoder, folder).predict(pairs, activation_fn=torch.nn.Identity())


def expected_scores(folder, query, documents):
    return 1 / (1 + np.exp(-expected_logits(folder, query, documents)))


def sentences(count, seed=0, longest=12):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(2, longest))) for _ in range(count)]
