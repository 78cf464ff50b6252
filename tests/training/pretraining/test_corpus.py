import gzip
import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, GPT2Config, GPT2Tokenizer

from galvan.data.readers import ReadOptions
from galvan_core.support.errors import InvalidInputError
from galvan_training.pretraining import preparation
from galvan_training.pretraining.corpus import Break
from galvan_training.pretraining.text import Text
from galvan_training.pretraining.vocabulary import KINDS, Vocabulary, train_tokenizer
from tests.models import byte_tokenizer, sentences, word_piece_tokenizer
from tests.training.pretraining import toys

DOCUMENTS = ["The cat sat.\nIt was red.", "Paris is a city."]


def documents(*paths, boundary="blank-line", **options):
    return list(Text(paths, ReadOptions(**options), boundary).documents())


@pytest.fixture(scope="module")
def vocabularies():
    text = [*sentences(200), *DOCUMENTS, "[]MASK!?"]
    return {kind: Vocabulary(train_tokenizer(text, kind, 400)) for kind in KINDS}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"The cat sat.\nIt was red.\n\nParis is a city."),
        (
            "a.TXT",
            b"\xef\xbb\xbf\r\nThe cat sat.\r\nIt was red.\r\n \t\r\n\r\nParis is a city.\r\n",
        ),
        ("a.txt.gz", gzip.compress(b"The cat sat.\rIt was red.\r\rParis is a city.\r", mtime=0)),
        ("a.csv", b'Title;Text\nThe cat sat.;It was red.\n\n;"Paris is a city."\n'),
        ("a.jsonl", "\n".join(json.dumps({"text": text}) for text in DOCUMENTS).encode()),
    ],
    ids=range(5),
)
def test_documents_are_the_same_however_they_were_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert documents(tmp_path / name) == documents(tmp_path) == DOCUMENTS


def test_other_boundaries_and_a_document_too_long_to_hold(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\n\nc\n")
    assert documents(path, boundary="line") == ["a", "b", "c"]
    assert documents(path, boundary="file") == ["a\nb\n\nc"]
    path.write_text("word " * 100_000)
    assert [len(part.split()) for part in documents(path)] == [40_000, 40_000, 20_000]


def test_a_bad_file_stops_if_named_and_is_reported_in_a_folder(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("good")
    (tmp_path / "b.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(InvalidInputError, match="--encoding"):
        documents(tmp_path / "b.txt")
    assert documents(tmp_path) == ["good"]
    assert "b.txt: not UTF-8" in caplog.text
    assert documents(tmp_path, encoding="cp1252") == ["good", "café"]


@given(st.text())
def test_any_text_survives_byte_level_tokens(vocabularies, text):
    vocabulary = vocabularies["byte-bpe"]
    ((ids, _),) = preparation._encoded([text], vocabulary)
    assert vocabulary.backend.decode(ids) == text


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_words_and_sentences_are_kept_and_cached(vocabularies, kind, tmp_path, monkeypatch):
    vocabulary, written = vocabularies[kind], "The cat sat. It was [MASK] red!\nwaterfish"
    (path := tmp_path / "a.txt").write_text(f"{written}\n\nParis.")
    corpus = preparation.tokenised(Text([path], ReadOptions()), vocabulary)
    (start, end), second = corpus.documents
    whole = vocabulary.backend.encode(written, add_special_tokens=False)
    assert corpus.tokens[start:end].tolist() == whole.ids
    assert vocabulary.mask not in corpus.tokens
    assert (corpus.tokens[end], second[0]) == (vocabulary.separator, end + 1)
    begins = [written[offset:].split()[0] for offset, _ in whole.offsets]
    marked = np.flatnonzero(corpus.breaks[start:end] == Break.SENTENCE)
    assert [begins[n] for n in marked] == ["The", "It", "waterfish"]
    assert (corpus.breaks[start:end] > 0).sum() == len(set(whole.word_ids))
    monkeypatch.setattr(preparation, "write_corpus", None)
    moved = path.rename(tmp_path / "b.txt")
    assert preparation.tokenised(Text([moved], ReadOptions()), vocabulary).folder == corpus.folder


def test_framing_is_the_tokenizers_own(vocabularies):
    for tokenizer in (vocabularies["bpe"].tokenizer, word_piece_tokenizer(), byte_tokenizer()):
        for texts in (["red cat"], ["red cat", "a dog sat"]):
            parts = [np.array(tokenizer.encode(text, add_special_tokens=False)) for text in texts]
            expected = tokenizer(*texts, return_token_type_ids=True)
            ids, types = Vocabulary(tokenizer).frame(*parts)
            assert (ids.tolist(), types.tolist()) == (expected.input_ids, expected.token_type_ids)


@given(st.integers(1, 250), st.booleans(), st.integers(1, 1500))
def test_packing_keeps_every_token_once_and_no_split_sees_the_other(room, joined, held):
    whole, seen = toys.counting(), []
    for corpus in whole.split(held):
        bounds = list(corpus.pack(room, joined=joined))
        pieces = [corpus.tokens[start:end] for start, end in bounds]
        assert 0 < min(map(len, pieces)) <= max(map(len, pieces)) <= room
        ids = np.concatenate(pieces)
        own = np.concatenate([corpus.tokens[start:end] for start, end in corpus.documents])
        assert (ids[ids != toys.SEP] if joined else ids).tolist() == own.tolist()
        assert corpus.counts(2105)[toys.FIRST :].sum() == corpus.size == len(own)
        for (start, end), (after, _) in pairwise(bounds):
            if end == after:  # cut where a sentence ends, if any does
                assert corpus.breaks[end] == corpus.breaks[start + 1 : start + room + 1].max()
        seen += own.tolist()
    assert sorted(seen) == list(range(toys.FIRST, toys.FIRST + 2000))


def test_a_tokenizer_with_no_frame_is_made_to_end_each_text(tmp_path):
    GPT2Tokenizer(vocab={"a": 0, "b": 1, "<|endoftext|>": 2}, merges=[]).save_pretrained(
        tmp_path / "a"
    )
    Vocabulary.load(tmp_path / "a").tokenizer.save_pretrained(tmp_path / "b")
    GPT2Config().save_pretrained(tmp_path / "b")
    saved = AutoTokenizer.from_pretrained(tmp_path / "b")
    assert (saved("").input_ids, saved("a", "b").input_ids) == ([2], [0, 2, 1, 2])
