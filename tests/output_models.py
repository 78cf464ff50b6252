"""Tiny static, sparse and multi-vector models and rerankers, saved by their own libraries."""

import json
import string

import numpy as np

from tests import models

WIDTH = 22  # This is a multiple of no vector instruction's width.
TEMPLATE = """\
{% set system = messages | selectattr("role", "eq", "system") | map(attribute="content") | first %}
<s>{{ system | default("a road") }}
Q: {{ messages | selectattr("role", "eq", "query") | map(attribute="content") | first }}
D: {{ messages | selectattr("role", "eq", "document") | map(attribute="content") | first }}</s>
the light:"""


def model2vec_model(folder, tokenizer=None, *, mapped=False, dtype="float32", max_length=40):
    from model2vec import StaticModel
    from model2vec.model import quantize_model

    tokenizer = tokenizer or models.word_piece_tokenizer().backend_tokenizer
    random = np.random.default_rng(0)
    size = tokenizer.get_vocab_size()
    extras = {}
    if mapped:
        extras = {"token_mapping": random.integers(0, 30, size), "weights": random.random(size)}
    vectors = random.normal(size=(30 if mapped else size, WIDTH)).astype(np.float32)
    model = StaticModel(vectors, tokenizer, normalize=True, max_length=max_length, **extras)
    quantize_model(model, quantize_to=dtype).save_pretrained(folder)
    return folder


def static_embedding(folder, **settings):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    torch.manual_seed(0)
    table = StaticEmbedding(models.word_piece_tokenizer(), embedding_dim=WIDTH)
    SentenceTransformer(modules=[table], **settings).save(str(folder), create_model_card=False)
    return folder


def splade(folder, family="bert", *, config=None, activation="relu", **settings):
    from sentence_transformers import SparseEncoder
    from sentence_transformers.sparse_encoder.modules import SpladePooling, Transformer

    raw = models.checkpoint(folder / "raw", family, "MaskedLM", **(config or {}))
    modules = [
        Transformer(str(raw), transformer_task="fill-mask"),
        SpladePooling("max", activation),
    ]
    SparseEncoder(modules=modules, **settings).save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def colbert(folder, family="bert", *, config=None, similarity="maxsim", **expansion):
    from sentence_transformers import MultiVectorEncoder
    from sentence_transformers.base.modules import Dense, Normalize, Transformer
    from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask

    raw = models.checkpoint(folder / "raw", family, **(config or {}))
    expansion = {"strategy": "fixed", "length": 16} | expansion
    tokens = {"module_input_name": "token_embeddings"}
    modules = [
        Transformer(str(raw), query_length=24, document_length=40, query_expansion=expansion),
        Dense(32, WIDTH, bias=False, activation_function=None, **tokens),
        MultiVectorMask(list(string.punctuation)),
        Normalize(**tokens),
    ]
    prompts = {"query": "query ", "document": "passage "}
    model = MultiVectorEncoder(modules=modules, prompts=prompts, similarity_fn_name=similarity)
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def stanford_colbert(folder, metadata=None):
    from safetensors.numpy import load_file, save_file

    models.checkpoint(folder)
    stored = load_file(folder / "model.safetensors")
    tensors = {f"bert.{name}": tensor for name, tensor in stored.items()}
    tensors["linear.weight"] = np.random.default_rng(0).normal(size=(WIDTH, 32)).astype(np.float32)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    models.edit_json(folder / "config.json", architectures=["HF_ColBERT"])
    tokenizer = (folder / "tokenizer.json").read_text()
    tokenizer = tokenizer.replace('"night"', '"[unused0]"').replace('"england"', '"[unused1]"')
    (folder / "tokenizer.json").write_text(tokenizer)
    if metadata:
        (folder / "artifact.metadata").write_text(json.dumps(metadata))
    return folder


def modular_reranker(folder, family="modernbert", pooling="cls"):
    import torch
    from sentence_transformers import CrossEncoder
    from sentence_transformers.sentence_transformer import modules

    encoder = modules.Transformer(str(models.checkpoint(folder / "raw", family, norm_eps=1e-2)))
    norm = modules.LayerNorm(WIDTH)
    torch.nn.init.normal_(norm.norm.weight)
    torch.nn.init.normal_(norm.norm.bias)
    head = [
        modules.Pooling(32, pooling),
        modules.Dense(32, WIDTH, bias=False, activation_function=torch.nn.GELU()),
        norm,
        modules.Dense(WIDTH, 1, activation_function=None, module_output_name="scores"),
    ]
    CrossEncoder(modules=[encoder, *head]).save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def causal_model(folder, family="qwen3", *, template=TEMPLATE, max_length=96, **config):
    """Save a bare language model whose tokenizer joins a full stop to a line break, as Qwen's."""
    import tokenizers
    import transformers

    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    words = tokenizers.Regex(r" ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+\n*|\s+")
    steps = tokenizers.pre_tokenizers
    backend.pre_tokenizer = steps.Sequence(
        [steps.Split(words, "isolated"), steps.ByteLevel(False, use_regex=False)]
    )
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=steps.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([" ".join(models.WORDS), "yes", "no", "a.\n"], trainer)
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", "$A $B </s>", [("</s>", 2)]
    )
    sizes = {"vocab_size": backend.get_vocab_size(), "max_position_embeddings": 400}
    models.checkpoint(folder, family, "CausalLM", **sizes, **config)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        model_max_length=max_length,
        chat_template=template,
    ).save_pretrained(folder)
    return folder


def dense_form(vectors, size):
    """Return sparse vectors as the rows of a matrix."""
    matrix = np.zeros((len(vectors), size), np.float32)
    for row, vector in zip(matrix, vectors, strict=True):
        assert (np.diff(vector.indices) > 0).all()
        assert (np.asarray(vector.values) > 0).all()
        row[vector.indices] = vector.values
    return matrix
