"""Small tokenizers of each kind, and texts that are hard to cut into pieces."""

import random
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers, processors, trainers

from galvan_core.bundle.manifest import TOKENIZER, Bundle, Manifest
from tests.models import WORDS

UNITS = [
    *(f" {word}" for word in WORDS[:12]),
    *("a", "ab", "Cat", "1", "123", "!?", "1,2;3.4 ", ". ", "'s", "'", "``", "<", "aa", "x" * 99),
    *(" ", " ", "  ", "\n", " \n", "\n\n", "\t", "\r\n", "\u00a0", "\u3000"),
    *("\x00", "\x00 ", "\u200b", "\ufeff", "\u200d", "\u0301", "\u0316", "\u0338", "e\u0301"),
    *("東京", "。", "각", "\u1100\u1161", "नमस्ते", "Σ", "İ", "ﬁ", "\ufdfa", "🙂", "\U0001f1e6"),
    *("[MASK]", "<mask>", "<mask>", "<end>", "abab", "red fish", "▁"),
]
KINDS = ["word-piece", "byte-bpe", "prefix-space-bpe", "digit-groups-bpe", "unigram", "metaspace"]


def hard_text(seed, characters, longest_run):
    """Join runs of units. Most runs are short, and some are far longer than any word."""
    generator = random.Random(seed)
    units = generator.sample(UNITS, generator.choice([1, 2, 3, 8, len(UNITS)]))
    long_share = generator.choice([0, 0.02, 0.3])
    runs = []
    while characters > 0:
        unit = generator.choice(units)
        is_long = generator.random() < long_share
        runs.append(unit * generator.randint(1, longest_run // len(unit) + 1 if is_long else 2))
        characters -= len(runs[-1])
    return "".join(runs)


def trained_tokenizer(kind):
    settings = {"vocab_size": 500, "special_tokens": ["<unk>", "<s>", "</s>"]}
    settings["show_progress"] = False
    if kind == "word-piece":
        tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(**settings)
    elif kind.endswith("bpe"):
        tokenizer = tokenizers.Tokenizer(models.BPE())
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(kind == "prefix-space-bpe")
        if kind == "digit-groups-bpe":
            words = pre_tokenizers.Split(Regex(r"\p{N}{1,3}| ?\p{L}+|\s+"), "isolated")
            to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, to_bytes])
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(initial_alphabet=alphabet, **settings)
    else:
        tokenizer = tokenizers.Tokenizer(models.Unigram())
        steps = [normalizers.NFKC(), normalizers.Replace("``", '"')]
        tokenizer.normalizer = normalizers.Sequence(steps)
        steps = [pre_tokenizers.WhitespaceSplit()] if kind == "unigram" else []
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.Metaspace()])
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **settings)
    tokenizer.train_from_iterator([*WORDS, *(unit * 7 for unit in UNITS)] * 3, trainer)
    tokenizer.add_special_tokens(
        ["[MASK]", AddedToken("<mask>", lstrip=True), AddedToken("<end>", rstrip=True)]
    )
    tokenizer.add_tokens(["abab", "red fish", *([" " * 5] if kind == "byte-bpe" else [])])
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 1), ("</s>", 2)]
    )
    if kind in ("byte-bpe", "prefix-space-bpe"):
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    return tokenizer


def tokenizer_bundle(tokenizer, folder, max_length):
    """Return as much of a bundle as Galvan's tokenizer reads."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(Path(folder) / TOKENIZER))
    manifest = Manifest(
        task="embed",
        max_length=max_length,
        source="",
        revision=None,
        method="tuned",
        precision="float32",
        graphs={},
    )
    return Bundle(Path(folder), manifest)


def check_whole(ours, text):
    """Check that the pieces give the library's ids, offsets and words."""
    expected = ours.backend.encode(text, add_special_tokens=False)
    (actual,) = ours.split([text])
    assert actual.ids == expected.ids
    assert actual.offsets == expected.offsets
    assert _word_starts(actual.word_ids) == _word_starts(expected.word_ids)


def _word_starts(word_ids):
    return [index for index, word in enumerate(word_ids) if index and word != word_ids[index - 1]]


def check_truncated(ours, text, side, prompt="", limit=None):
    """Check against the library's ids for the whole text, truncated afterwards."""
    ids = ours.backend.encode(prompt + text, add_special_tokens=False).ids
    prompt_length = len(ours.backend.encode(prompt, add_special_tokens=False))
    length = min(ours.token_budget - prompt_length, limit or len(ids))
    text_ids = ids[prompt_length:]
    kept = ids[:prompt_length] + (text_ids[-length:] if side == "left" else text_ids[:length])
    (tokens,) = ours.encode([text], prompt=prompt, side=side, limit=limit)
    assert tokens.ids.tolist() == ours.prefix_ids + kept + ours.suffix_ids
    removed = len(ids) - len(kept)
    assert tokens.truncated == removed if tokens.is_counted else 0 < tokens.truncated <= removed
