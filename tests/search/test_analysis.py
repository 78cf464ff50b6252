import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from galvan import Database, Document
from galvan.search import analysis

TEXTS = [
    "東京都に住む",
    "京都の猫",
    "Café CRÈME",
    "किताब पढ़ो",
    "कितना",
    "to be or not",
    "NEAR x",
    "서울에서",
]


@pytest.fixture(scope="module")
def collection(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("data"), engine) as database:
        collection = database.create("c")
        collection.upsert(Document(id=text, text=text) for text in TEXTS)
        yield collection


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("東京", ["東京都に住む"]),
        ("猫", ["京都の猫"]),
        ("서울", ["서울에서"]),
        ("ｃａｆｅ creme", ["Café CRÈME"]),
        ("किताब", ["किताब पढ़ो"]),
        ("to be", ["to be or not"]),
        ('text:x* AND "(', ["NEAR x"]),
        ("NEAR(", ["NEAR x"]),
        ("caf*", []),
        ("?!", []),
    ],
)
def test_words_match_in_any_script_and_are_never_syntax(collection, query, expected):
    assert [hit.id for hit in collection.search(query, mode="keyword")] == expected


@given(st.text() | st.text("\"'*^:()-+{} aNOT\x00\u0301"))
def test_any_query_is_plain_text(collection, query):
    assert len(collection.search(query, k=20)) == len(TEXTS)


ALPHABET = "ae \u0301\u0316\u0323é東京かｶﾞ\u3099\u1100\u1161\u11a8한กำﬁ\u0b47\u0b3e"


@pytest.mark.parametrize("seed", range(20))
def test_a_long_text_has_the_words_that_it_would_have_in_one_piece(seed, monkeypatch):
    text = "".join(random.Random(seed).choices(ALPHABET, k=20_000))
    in_pieces = analysis.indexed_text(None, text)
    monkeypatch.setattr(analysis, "_PIECE_LENGTH", len(text))
    assert sorted(in_pieces.split()) == sorted(analysis.indexed_text(None, text).split())


def test_a_run_of_marks_is_normalised_in_short_pieces(monkeypatch):
    lengths = []
    normalize = unicodedata.normalize

    def recording(form, text):
        lengths.append(len(text))
        return normalize(form, text)

    text = "a" + "\u0301" * 4000 + "\u0316" * 4000 + " cat"
    monkeypatch.setattr(unicodedata, "normalize", recording)
    assert analysis.query_words(text, [])[1:] == ["cat"]
    assert analysis.indexed_text(None, text).split()[1:] == [b"cat"]
    assert max(lengths) <= 512


def test_ligatures_are_expanded_unless_a_text_holds_little_else():
    assert "الله" in analysis.indexed_text(None, "قال \ufdfa").decode().split()
    assert len(analysis.indexed_text(None, "\ufdfa" * 51_200).decode()) == 51_200


def test_a_query_keeps_few_spellings_of_one_word():
    query = " ".join("the" + "\u0301" * count for count in range(1, 100))
    assert len(analysis.query_words(f"{query} cat", [])) == 4
