"""Phrases, exclusions, prefixes and highlights, against a search of every word of every text."""

import random
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from galvan import Database, Document
from galvan.search import Chunking, syntax
from galvan_core.support.errors import InvalidInputError


class Word(NamedTuple):
    written: str
    folded: str
    stem: str


WORDS = [
    Word("cat", "cat", "cat"),
    Word("CATS", "cats", "cat"),
    Word("𝐜𝐚𝐭", "cat", "cat"),
    Word("catalog", "catalog", "catalog"),
    Word("run", "run", "run"),
    Word("Running", "running", "run"),
    Word("Fuß\xadball", "fussball", "fussball"),
    Word("ﬁsh", "fish", "fish"),
    Word("cafe\u0301", "cafe", "cafe"),
    Word("Café", "cafe", "cafe"),
    Word("ΜΈΡΑ", "μερα", "μερα"),
    Word("C++", "c++", "c++"),
    Word("猫", "猫", "猫"),
    Word("กาแฟ", "กาแฟ", "กาแฟ"),
    Word("the", "the", "the"),
]
GAPS = [" ", " ", ", ", "\n", " 🙂", "™ ", " (", "\u00a0"]


class Text(NamedTuple):
    text: str
    words: list[Word]
    spans: list[tuple[int, int]]


def random_text(rng, length):
    words = rng.choices(WORDS, k=length)
    text = ""
    spans = []
    for word in words:
        spans.append((len(text), len(text) + len(word.written)))
        text += word.written + rng.choice(GAPS)
    return Text(text, words, spans)


class Clause(NamedTuple):
    words: list[Word]
    is_quoted: bool
    prefix_length: int | None
    is_excluded: bool

    @property
    def is_plain(self):
        return not (self.is_quoted or self.prefix_length)

    def __str__(self):
        parts = [word.written for word in self.words]
        if self.prefix_length:
            parts[-1] = self.words[-1].folded[: self.prefix_length]
        text = f'"{" ".join(parts)}"' if self.is_quoted else parts[0]
        return "-" * self.is_excluded + text + "*" * bool(self.prefix_length)

    def positions(self, text):
        if self.is_plain:
            return {at for at, word in enumerate(text.words) if word.stem == self.words[0].stem}
        wanted = [word.folded for word in self.words]
        wanted[-1] = wanted[-1][: self.prefix_length]
        positions = set()
        for start in range(len(text.words)):
            found = [word.folded for word in text.words[start : start + len(wanted)]]
            found[-1] = found[-1][: self.prefix_length]
            if found == wanted:
                positions.update(range(start, start + len(wanted)))
        return positions


def random_clause(rng):
    is_quoted = rng.random() < 0.4
    words = rng.choices(WORDS if is_quoted else WORDS[:-1], k=rng.randint(1, 2) if is_quoted else 1)
    last = words[-1].folded
    is_prefix = last.isascii() and last.isalpha() and rng.random() < 0.4
    prefix_length = rng.randint(1, len(last)) if is_prefix else None
    return Clause(words, is_quoted, prefix_length, rng.random() < 0.3)


RNG = random.Random(0)
TITLES = [random_text(RNG, RNG.randint(0, 2)) for _ in range(80)]
TEXTS = [random_text(RNG, RNG.choice([1, 3, 8, 25])) for _ in range(80)]


@pytest.fixture(scope="module")
def collection(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("data"), engine) as database:
        collection = database.create("c", chunking=Chunking(tokens=16))
        collection.upsert(
            Document(id=str(n), title=TITLES[n].text, text=TEXTS[n].text, metadata={"n": n})
            for n in range(len(TEXTS))
        )
        collection.delete(["0"])
        yield collection


def holds(number, clause):
    return bool(clause.positions(TITLES[number]) or clause.positions(TEXTS[number]))


def expected_ids(clauses, mode, first):
    ids = set()
    for number in range(first, len(TEXTS)):
        binding = [clause for clause in clauses if clause.is_excluded or not clause.is_plain]
        passes = all(holds(number, clause) != clause.is_excluded for clause in binding)
        matches = any(holds(number, clause) for clause in clauses if not clause.is_excluded)
        if passes and (matches or mode != "keyword"):
            ids.add(str(number))
    return ids


def expected_highlights(clauses, text, passage):
    wanted = [clause for clause in clauses if not clause.is_excluded]
    spans = [text.spans[at] for at in sorted({at for one in wanted for at in one.positions(text)})]
    clipped = [(max(start, passage.start), min(end, passage.end)) for start, end in spans]
    return [(start, end) for start, end in clipped if start < end]


@pytest.mark.parametrize("mode", ["keyword", "dense", "hybrid"])
def test_operators_bind_and_highlights_mark_the_matching_words(collection, mode):
    rng = random.Random(mode)
    hit_count = 0
    for _ in range(40):
        clauses = [random_clause(rng) for _ in range(rng.randint(1, 3))]
        query = " ".join(map(str, clauses))
        first = rng.choice([1, 40])
        filter_ = {"n": {"$gte": first}} if first > 1 else None
        options = {"mode": mode, "filter": filter_, "k": 99, "passages": 99}
        hits = collection.search(query, syntax=True, highlight=True, **options)
        assert {hit.id for hit in hits} == expected_ids(clauses, mode, first), query
        for hit in hits:
            for passage in hit.passages:
                expected = expected_highlights(clauses, TEXTS[int(hit.id)], passage)
                assert passage.highlights == expected, (query, passage)
        hit_count += len(hits)
    assert hit_count > 300


def test_the_best_passage_holds_the_phrase(database):
    collection = database.create("c", chunking=Chunking(tokens=16, overlap=0))
    filler = "dog " * 20
    collection.upsert([Document(text=f"fish red fish, fish. red\n\n{filler}\n\nred cat {filler}")])
    (hit,) = collection.search('"red cat" fish', syntax=True, mode="keyword")
    assert "red cat" in hit.passages[0].text


@pytest.mark.parametrize(
    ("query", "text", "marked"),
    [
        ("東京", "🙂東京都と京都", ["東京"]),
        ("東京都", "東京都に住む", ["東京都"]),
        ("กาแฟ", "ร้านกาแฟเปิดตอนเช้า", ["กาแฟ"]),
        ("the istanbul", "İİ the İstanbul", ["İstanbul"]),
        ("email", "an e-mail <b>", ["e-mail"]),
        ("3.4.1 ada", "Ada's v3.4.1", ["Ada", "3.4.1"]),
        ("kg", "5㎏", ["㎏"]),
        ("-cat", "a cat", ["cat"]),
    ],
)
def test_highlights_of_a_plain_query(query, text, marked, database):
    vectors = database.create("c", dimensions=1)
    vectors.upsert([Document(text=text, vector=[1])])
    (hit,) = vectors.search(query, highlight=True)
    assert [text[start:end] for start, end in hit.passages[0].highlights] == marked
    assert vectors.search(query)[0].passages[0].highlights is None


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ('"red cat" -dog fish* -"blue bird" -co* sat', "red cat fish sat"),
        ("“red cat”, comput*?", "red cat, comput"),
        ("-dog", ""),
        *[(text, text) for text in ['a "b', "e-mail - x --flag", "2*3 * **", '5" nail, 6" bolt']],
    ],
)
def test_models_read_no_operators(query, text):
    assert syntax.parse(query, "en", syntax=True).text == text
    assert syntax.parse(query, "en", syntax=False).text == query


def test_a_search_embeds_and_reranks_the_text_without_operators(collection):
    def scores(query, **options):
        hits = collection.search(query, mode="dense", rerank=True, k=99, **options)
        return {hit.id: (hit.scores.dense, round(hit.scores.rerank, 3)) for hit in hits}

    with_operators = scores('"the cat" -run', syntax=True)
    plain = scores("the cat")
    assert with_operators
    for id_, pair in with_operators.items():
        assert pair == pytest.approx(plain[id_], abs=2e-3)


@pytest.mark.parametrize(
    ("excluded", "kept"), [("IT", "it"), ("Notepad++", "Notepad"), ("A+", "A"), ("C#", "C")]
)
def test_an_excluded_name_leaves_the_plain_word(excluded, kept, database):
    collection = database.create("c", dimensions=1)
    collection.upsert(
        Document(id=word, text=f"{word} cat", vector=[1]) for word in (excluded, kept)
    )
    assert [hit.id for hit in collection.search(f"cat -{excluded}", syntax=True)] == [kept]


@given(st.text() | st.text("\"“'*^:()-+#.={} acNOT\x00\u0301猫"))
def test_no_query_is_a_syntax_error(collection, query):
    assert len(collection.search(query, vector=[1] * collection.settings.dimensions, k=3)) == 3
    collection.search(query, mode="keyword", syntax=True, highlight=True, k=1)


def test_operators_bind_however_late_and_are_refused_past_their_limit(collection):
    late = collection.search("fish " * 9000 + "-fish " * 900, mode="keyword", syntax=True)
    assert late == []
    most = " ".join(f"-w{number}" for number in range(syntax.MAX_OPERATOR_WORDS))
    assert collection.search(f"cat {most}", mode="keyword", syntax=True)
    assert not collection.search(most.replace("-", '"').replace(" ", '" ') + '"', syntax=True)
    with pytest.raises(InvalidInputError, match="512 words"):
        collection.search(f"cat {most} -more", syntax=True)
