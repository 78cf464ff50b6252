import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from galvan.engine.tasks.answer import decode_answers
from galvan.engine.tasks.tag import decode_entities
from galvan.engine.windows import TextEncoding, windows
from tests.models import TEXTS


def test_entities_in_the_bioes_scheme():
    tags = ["S-X", "I-X", "B-X", "E-X", "E-X", "O", "B-X", "I-Y"]
    expected = [("X", 0, 1), ("X", 1, 2), ("X", 2, 4), ("X", 4, 5), ("X", 6, 7), ("Y", 7, 8)]
    assert list(decode_entities(tags)) == expected


@given(
    word_lengths=st.lists(st.integers(1, 9), min_size=1, max_size=12),
    top_k=st.integers(1, 40),
    max_tokens=st.sampled_from([1, 3, 2**31]),
)
def test_answers_are_the_best_spans_of_whole_words(word_lengths, top_k, max_tokens):
    words = [word for word, length in enumerate(word_lengths) for _ in range(length)]
    offsets = [(token, token + 1) for token in range(len(words))]
    context = TextEncoding("x" * len(words), [], [0] * len(words), offsets, words)
    spans = windows(len(words), 10, 4)
    generator = np.random.default_rng(0)
    logits = [generator.normal(size=(1 + end - start, 2)) for start, end in spans]

    expected = {}
    for (start, end), window_logits in zip(spans, logits, strict=True):
        scores = softmax(window_logits, axis=0)[1:]
        for first in range(start, end):
            for last in range(first, min(first + max_tokens, end)):
                span = words.index(words[first]), sum(word_lengths[: words[last] + 1])
                score = scores[first - start, 0] * scores[last - start, 1]
                expected[span] = max(score, expected.get(span, 0))
    best = sorted(expected, key=expected.get, reverse=True)[:top_k]

    answers = decode_answers(
        context, spans, logits, context_start=1, top_k=top_k, max_answer_tokens=max_tokens
    )
    assert [(answer.start, answer.end) for answer in answers] == best
    assert_allclose([answer.score for answer in answers], [expected[span] for span in best], 1e-5)


@given(start=st.integers(0, 600), length=st.integers(2, 600))
def test_a_spans_vector_is_the_mean_of_the_tokens_that_it_overlaps(engine, start, length):
    (tokens,) = engine.embedder().token_vectors([f"{TEXTS[5]} zebras {TEXTS[5]}"])
    end = start + length
    overlaps = [first < end and last > start for first, last in tokens.offsets]
    assert_allclose(tokens.span(start, end), tokens.vectors[overlaps].mean(axis=0), atol=1e-5)
