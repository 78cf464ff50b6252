import random
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from galvan import Database, Document
from galvan.search import analysis
from galvan.search.analysis import characters, texts
from galvan.search.analysis.words import SIGNS
from galvan.search.standalone import rank_by_keywords
from galvan_core.support.errors import ConflictError, InvalidInputError

# The language, a text, and the queries that must find it.
FOUND = [
    ("en", "ร้านกาแฟเปิดตอนเช้า", ["กาแฟ"]),
    ("th", "ฉันซื้อiPhoneใหม่", ["iphone", "ใหม่"]),
    ("en", "ខ្ញុំចូលចិត្តកាហ្វេ", ["កាហ្វេ"]),
    ("en", "ကျွန်တော်ကော်ဖီကြိုက်တယ်", ["ကော်ဖီ"]),
    ("en", "東京都に住む", ["東京", "住", "東京に住んでいる"]),
    ("zh", "这个⼈用Python写程序", ["人", "python", "程序"]),
    ("ja", "ｶﾞｲﾄﾞ", ["ガイド", unicodedata.normalize("NFD", "ガイド")]),
    ("ko", "서울에서", ["서울", unicodedata.normalize("NFD", "서울은")]),
    ("en", "ΚΑΛΗ ΜΕΡΑ ΚΟΣΜΟΣ", ["μέρα", "κόσμος"]),
    ("en", "ёлка за́мок", ["елка", "замок"]),
    ("en", "שָׁלוֹם", ["שלום"]),
    ("en", "كِتَاب أحمد مدرسة جـــميل ٢٠٢٤", ["كتاب", "احمد", "مدرسه", "جميل", "2024", "کتاب"]),
    ("en", "पढ़ो हँसी", ["पढो", "हंसी", "प\u095dो"]),
    ("en", "Café CRÈME Việt", ["ｃａｆｅ", "creme", "cre\u0300me", "viet"]),
    ("en", "Der Fußball rollt", ["Fussball", "FUẞBALL"]),
    ("en", "Łódź Søren œuvre Þór ﬁne 𝐁𝐨𝐥𝐝", ["lodz", "soren", "oeuvre", "thor", "fine", "bold"]),
    ("en", "İstanbul ılık", ["istanbul", "ISTANBUL", "ILIK"]),
    ("tr", "IŞIKLAR İstanbul'da", ["ışık", "isik", "istanbul"]),
    *[
        ("en", f"Haus{mark}halt", ["Haushalt"])
        for mark in "\xad\u200b\u200c\u200d\u200e\u2060\ufeff"
    ],
    ("en", "zero\u200bwidth", ["zero", "width"]),
    (
        "en",
        "Try Lumora™ Acme® Zeta¹ pizza🍕time❤️love🫠",
        ["Lumora", "acme", "zeta", "pizza", "time", "love"],
    ),
    ("en", "CO₂ 5 m² 3㎏", ["co2", "m2", "kg"]),
    ("en", "قال \ufdfa", ["الله"]),
    ("en", "running résumés", ["runs", "resume"]),
    ("en", "GPUs read PDFs", ["gpu", "GPU", "gpus", "PDF"]),
    ("en", "an LLM on an SSD", ["LLMs", "SSDs"]),
    ("de", "Die Häuser Müller", ["Haus", "hauser", "Mueller"]),
    ("fr", "l'avion qu’elles mangées", ["avions", "manger", "mangees"]),
    ("es", "las canciones", ["canción", "cancion"]),
    ("ru", "красивые книги", ["книга", "красивый"]),
    ("ar", "بالكتاب", ["الكتاب"]),
    ("hi", "किताबें", ["किताब"]),
    ("nb", "bøkene", ["bøker"]),
    ("en", "Ada’s O'Brien doesn't", ["ada", "Ada's", "obrien", "O’Brien", "doesnt"]),
    ("en", "e-mail wifi COVID-19 U.S.A.", ["email", "mail", "wi-fi", "covid19", "covid", "USA"]),
    ("en", "ada@example.org snake_case 1,500", ["ada", "example.org", "snake", "1500"]),
    ("en", "ASP.NET C++20 Notepad++ (F♯)", [".NET", "c++", "notepad", "f#"]),
    ("en", "to be or not", ["to be"]),
    ("en", "NEAR x", ['text:x* AND "(', "NEAR("]),
]
NOT_FOUND = [
    ("en", "किताब", ["कितना", "कताब"]),
    ("en", "ข้าว", ["ขาว"]),
    ("en", "ガラス", ["カラ"]),
    ("en", "京都の猫", ["東京"]),
    ("en", "мой", ["мои"]),
    ("en", "F# and C++", ["F", "C", "C#"]),
    ("en", "vitamin F and C", ["F#", "C++"]),
    ("en", "Lumora™ café", ["tm", "caf*", "?!"]),
    ("en", "Ada's dog isn't", ["Grace's", "T cell"]),
    (
        "en",
        "it is a cat",
        ["what is it for dogs", "WHAT IS IT FOR DOGS", "A dog", "Dogs. It barks"],
    ),
    ("de", "die Katze", ["die Hunde"]),
    ("none", "running cats GPUs", ["run", "cat", "GPU"]),
]
# A query, the text that it must prefer, and one that holds nearly the same.
PREFERRED = [
    ("3.4.1", "version 3.4.1", "version 1.3.4"),
    ("3.4.1", "python-3.4.1.tar.gz", "1 3 4"),
    ("3.4.1", "get v3.4.1", "get 1.3.4"),
    ("10.0.0.1", "ping 10.0.0.1", "ping 10.0.1.0"),
    ("2024-01-02", "on 2024-01-02", "on 2024-02-01"),
    ("ada@example.org", "ada@example.org", "example@ada.org"),
    (".NET", "uses .NET", "fishing net"),
    (".NET", "Java/.NET", "fishing net"),
    ("A+", "grade A+", "grade A"),
    ("IT budget", "the IT budget", "it is a travel budget, it is"),
    ("IT budget", "it budget", "travel budget"),
    ("WHO report", "WHO report", "who will report"),
    ("The Who tour", "The Who tour", "the Kinks tour"),
    ("vitamin A", "take vitamin A", "a vitamin C"),
]


@pytest.fixture(scope="module")
def shared_database(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("data"), engine) as database:
        yield database


def holding(database, language, *contents):
    collection = database.create(language, dimensions=1, language=language)
    collection.delete(filter={"absent": {"$exists": False}})
    collection.upsert(Document(id=text, text=text, vector=[1]) for text in contents)
    return collection


@pytest.mark.parametrize(("language", "text", "queries"), FOUND)
def test_a_word_is_found_however_it_is_written(shared_database, language, text, queries):
    collection = holding(shared_database, language, text)
    assert [query for query in queries if not collection.search(query)] == []


@pytest.mark.parametrize(("language", "text", "queries"), NOT_FOUND)
def test_other_words_are_told_apart(shared_database, language, text, queries):
    collection = holding(shared_database, language, text)
    assert [query for query in queries if collection.search(query)] == []


@pytest.mark.parametrize(("query", "better", "worse"), PREFERRED)
def test_the_exact_form_is_preferred(shared_database, query, better, worse):
    collection = holding(shared_database, "en", worse, better, "red fish", "blue fish", "old cat")
    assert collection.search(query)[0].id == better


def test_a_language_is_checked_and_kept(database):
    assert database.create("a", dimensions=1).describe().language == "en"
    database.create("b", language="de")
    assert database.create("b").describe().language == "de"
    with pytest.raises(ConflictError, match="galvan reindex b --language en"):
        database.create("b", language="en")
    for language in ("german", "xx", "EN", "", 3):
        with pytest.raises(InvalidInputError, match="ISO 639-1"):
            database.create("c", language=language)


def test_every_character_gives_terms_that_a_store_can_split_at_spaces():
    every = "".join(map(chr, range(0x20000)))
    kinds = characters.kinds_of(every)
    pairs = zip(every, kinds, strict=True)
    # Most ideographs, syllables and private characters are alike, so they are left out.
    text = " ".join(f"a{c}" for c, kind in pairs if kind != " " and not "\u3400" < c < "\uf900")
    for field in analysis.indexed_text(None, text, "en"):
        assert b"  " not in field
        assert not re.findall(f"[^a-z0-9 {SIGNS}\x80-\U0010ffff]", field.decode())


@given(st.text() | st.text("\"'*^:()-+#.,{} aNOT1\x00\u0301\u200b¹𝐁ก東"))
def test_any_text_finds_itself_if_it_has_a_word(text):
    (ranking,) = rank_by_keywords([Document(text=text)], [text], k=1)
    assert bool(ranking) == any(analysis.tokens(text, "en"))


ALPHABETS = [
    "ae \u0301\u0316\u0323é東京かｶﾞ\u3099\u1100\u1161\u11a8한กำﬁ\u0b47\u0b3e.-#1",
    "東京かｶ\u3099한",
]


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("seed", range(3))
def test_a_long_text_has_the_words_that_it_would_have_in_one_piece(alphabet, seed, monkeypatch):
    text = "".join(random.Random(seed).choices(alphabet, k=10_000))
    monkeypatch.setattr(texts, "_PIECE_LENGTH", 300)
    in_pieces = analysis.indexed_text(None, text, "en")
    tokens = sorted(analysis.tokens(text, "en"))
    monkeypatch.setattr(texts, "_PIECE_LENGTH", len(text))
    whole = analysis.indexed_text(None, text, "en")
    assert sorted(in_pieces.terms.split()) == sorted(whole.terms.split())
    assert in_pieces.text_words == whole.text_words
    assert tokens == sorted(analysis.tokens(text, "en"))


@pytest.mark.parametrize("letter", "aก東")
def test_a_run_of_marks_is_normalised_in_short_pieces(monkeypatch, letter):
    lengths = []
    normalizer = characters._NFKC_CASEFOLD

    class Recording:
        def normalize(self, text):
            lengths.append(len(text))
            return normalizer.normalize(text)

    monkeypatch.setattr(characters, "_NFKC_CASEFOLD", Recording())
    text = letter + "\u0301" * 4000 + "\u0316" * 4000 + " cat"
    assert analysis.query_terms(text, "en") == [letter, "cat"]
    assert max(lengths) <= 255


def test_a_text_of_ligatures_does_not_grow():
    assert len(analysis.indexed_text(None, "\ufdfa" * 51_200, "ar").terms) < 3000


def test_spellings_of_one_word_are_one_term():
    query = " ".join("dog" + "\u0301" * count for count in range(1, 100))
    assert analysis.query_terms(f"{query} cat", "en") == ["dog", "cat"]
