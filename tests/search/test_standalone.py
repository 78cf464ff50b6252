from dataclasses import replace

from galvan import Document
from galvan.search.standalone import rank_by_keywords
from tests.models import sentences


def test_keyword_rankings_are_those_of_a_collection(database):
    documents = []
    for number, text in enumerate(sentences(300)):
        documents.append(Document(id=str(number), title="Cats" if number % 7 else None, text=text))
    collection = database.create("c", dimensions=1)
    collection.upsert(replace(document, vector=[1]) for document in documents)
    queries = ["red cat", "The rivers of a city?", "the", "zebra", ""]

    rankings = rank_by_keywords(documents, queries, k=25)

    assert [len(ranking) for ranking in rankings] == [25, 25, 25, 0, 0]
    for query, ranking in zip(queries, rankings, strict=True):
        assert ranking == [int(hit.id) for hit in collection.search(query, k=25, mode="keyword")]
