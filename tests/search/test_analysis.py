import pytest
from hypothesis import given
from hypothesis import strategies as st

from galvan import Database, Document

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
