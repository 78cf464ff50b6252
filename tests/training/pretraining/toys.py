"""Objectives small enough to train in a second, and text to train them on."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from galvan_export.cache import cache_folder
from galvan_training.pretraining.corpus import Break, Corpus
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.preparation import write_corpus
from galvan_training.pretraining.recipe import Recipe
from galvan_training.pretraining.vocabulary import Vocabulary, sentinel
from tests.models import sentences

SHAPE = {"width": 32, "heads": 2, "length": 32, "positions": 64}
QUICK = SHAPE | {"vocabulary": 400, "batch_size": 4, "steps": 4, "measures": 1, "warmup": 0}
QUICK |= {"held_out_tokens": 200}
PAD, CLS, SEP, MASK = 0, 2, 3, 4
FIRST = 105
"""The id of the first word. Special tokens and sentinels come before it."""


def write_text(path, documents=30):
    lines = [" ".join(f"{one.capitalize()}." for one in sentences(12, n)) for n in range(documents)]
    path.write_text("\n\n".join(lines))
    return path


@cache
def vocabulary(words=20):
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(sentinel, range(100))]
    names = [*specials, "a", "b", *map(str, range(words - 2))]
    backend = Tokenizer(models.WordLevel({name: n for n, name in enumerate(names)}, "[UNK]"))
    backend.add_special_tokens(specials)
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS))
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "cls", "sep", "mask")}
    return Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend, **roles))


def corpus_of(documents):
    """Words are of one or two tokens, and sentences of about six."""
    random, kinds = np.random.default_rng(0), [Break.NONE, Break.WORD, Break.SENTENCE]
    folder = Path(tempfile.mkdtemp(dir=cache_folder()))
    marked = [
        (list(ids), [Break.SENTENCE, *random.choice(kinds, len(ids) - 1, p=[0.25, 0.58, 0.17])])
        for ids in documents
    ]
    write_corpus(folder, marked, SEP)
    return Corpus.open(folder)


@cache
def noise(seed=0, words=20):
    """Independent, uniform tokens: nothing tells anything of another."""
    return corpus_of(FIRST + np.random.default_rng(seed).integers(words, size=(100, 300)))


@cache
def counting():
    """Ten documents of 200 tokens, each token its own, so that it tells where it came from."""
    return corpus_of(FIRST + np.arange(2000).reshape(10, 200))


def objective(name, words=20, **changes):
    torch.manual_seed(0)
    recipe = Recipe.new(name, "tiny", SHAPE | changes)
    return recipe.objective(recipe.settings, vocabulary(words)).eval()


def examples(built, count, corpus=None):
    source = Examples(built, corpus or noise(), seed=0)
    return [source[n] for n in range(count)]


def batch(built, size=4, corpus=None):
    return next(Examples(built, corpus or noise(), seed=0).batches(size, size))


def fit(built, batches, rate=1e-2):
    optimizer = torch.optim.AdamW(built.parameters(), rate, fused=True)
    for one in batches:
        terms = built(one)
        sum(term.losses.sum() / max(1, len(term.losses)) for term in terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(built.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()


def altered(batch, row, place):
    """With another word at that place of the input, and the targets as they were."""
    ids = batch["input_ids"].clone()
    ids[row, place] = FIRST + (ids[row, place] == FIRST)
    return batch | {"input_ids": ids}


def binomial(count, total, chance):
    """Within four standard deviations."""
    return abs(count - total * chance) <= 4 * (total * chance * (1 - chance)) ** 0.5
