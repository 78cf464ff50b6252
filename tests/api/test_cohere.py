import cohere
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.models import TEXTS, expected_scores


def connect(http, kind):
    return kind(api_key="unused", base_url=str(http.base_url))


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_rerank(http, reranker_folder, kind):
    reply = connect(http, kind).rerank(model="rerank-v3.5", query="cat", documents=TEXTS, top_n=4)
    expected = expected_scores(reranker_folder, "cat", TEXTS)
    best = list(np.argsort(-expected)[:4])
    assert [result.index for result in reply.results] == best
    assert_allclose([result.relevance_score for result in reply.results], expected[best], atol=1e-5)


def test_rerank_by_fields_returns_the_documents(http, reranker_folder):
    documents = [{"title": "red", "text": "fish"}, {"title": "blue", "text": "bird"}]
    reply = connect(http, cohere.Client).rerank(
        query="cat", documents=documents, rank_fields=["title", "text"], return_documents=True
    )
    expected = expected_scores(reranker_folder, "cat", ["red fish", "blue bird"])
    assert len(reply.results) == 2
    for result in reply.results:
        assert result.relevance_score == pytest.approx(expected[result.index], abs=1e-5)
        assert result.document.text == documents[result.index]["text"]


def test_max_tokens_per_doc(http, reranker_folder):
    reply = connect(http, cohere.ClientV2).rerank(
        model="reranker", query="cat", documents=["red fish blue bird"], max_tokens_per_doc=2
    )
    expected = expected_scores(reranker_folder, "cat", ["red fish"])[0]
    assert reply.results[0].relevance_score == pytest.approx(expected, abs=1e-5)


def test_the_sdk_shows_the_cause(http):
    with pytest.raises(cohere.BadRequestError, match="needs a reranker"):
        connect(http, cohere.ClientV2).rerank(model="embedder", query="a", documents=["b"])
