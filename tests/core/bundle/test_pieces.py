"""A text that is tokenised piece by piece gives what the tokenizers library gives for all of it."""

from contextlib import nullcontext

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from galvan.errors import InvalidInputError
from galvan_core.bundle import pieces, piecewise
from galvan_core.bundle.piecewise import Guard
from galvan_core.bundle.tokenizer import Tokenizer
from tests import texts

MAX_LENGTH = 48
hard_texts = st.builds(texts.hard_text, st.integers(0), st.integers(0, 3000), st.just(700))
sides = st.sampled_from(["left", "right"])


class Meter(Guard):
    """Records the memory that each piece claims."""

    def __init__(self):
        self.claims = []

    def borrowing(self, size):
        self.claims.append(size)
        return nullcontext()


@pytest.fixture(scope="module", params=texts.KINDS)
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    return texts.tokenizer_bundle(texts.trained_tokenizer(request.param), folder, MAX_LENGTH)


@pytest.fixture(scope="module")
def ours(bundle):
    return Tokenizer(bundle)


@pytest.fixture(autouse=True, scope="module")
def _short_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_PIECE_CHARACTERS", 160)
        yield


@settings(max_examples=50)
@given(text=hard_texts)
def test_a_whole_text(ours, text):
    texts.check_whole(ours, text)


@settings(max_examples=50)
@given(
    text=hard_texts,
    side=sides,
    prompt=st.sampled_from(["", "query: ", "a"]),
    limit=st.none() | st.integers(1, 60),
)
def test_a_truncated_text(ours, text, side, prompt, limit):
    texts.check_truncated(ours, text, side, prompt, limit)


@settings(max_examples=30)
@given(first=hard_texts, second=hard_texts, side=sides, limit=st.none() | st.integers(1, 900))
def test_a_truncated_pair(ours, first, second, side, limit):
    """The library builds every pair of the parts that it cuts off, so it is given short texts."""
    backend = tokenizers.Tokenizer.from_str(ours.backend.to_str())
    encodings = [backend.encode(text, add_special_tokens=False) for text in (first, second)]
    lengths = [len(encodings[0]), min(len(encodings[1]), limit or len(encodings[1]))]
    # They stay too long to fit, and the longer one stays the longer.
    most = [MAX_LENGTH + (lengths[0] > lengths[1]), MAX_LENGTH + (lengths[1] > lengths[0])]
    shortened = []
    for encoding, length in zip(encodings, map(min, lengths, most), strict=True):
        ids = encoding.ids[len(encoding) - length :] if side == "left" else encoding.ids[:length]
        shortened.append(" ".join(map(str, ids)))
    numbers = {str(number): number for number in range(backend.get_vocab_size())}
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, unk_token="0"))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    reference.post_processor = backend.post_processor
    reference.enable_truncation(MAX_LENGTH, direction=side)

    for tokens in ours.encode_pairs([(first, second)] * 2, side=side, limit=limit):
        assert tokens.ids.tolist() == reference.encode(*shortened).ids


@pytest.mark.parametrize("side", ["left", "right"])
def test_only_the_kept_end_of_a_long_text_is_tokenised(bundle, side):
    meter = Meter()
    ours = Tokenizer(bundle, guard=meter)
    text = "1,2;3.4 " * 125_000
    (single,) = ours.encode([text], prompt="query: ", side=side)
    (pair,) = ours.encode_pairs([("cat", text)], side=side)
    assert len(single) == len(pair) == MAX_LENGTH
    assert sum(meter.claims) < len(text)


def test_a_word_too_long_for_memory_is_cut(bundle, monkeypatch):
    monkeypatch.setattr(piecewise, "EXACT_MEMORY", 2**20)
    meter = Meter()
    assert Tokenizer(bundle, guard=meter).count("x" * 50_000) > 0
    assert max(meter.claims) == 2**20


@pytest.mark.parametrize("text", [None, b"cat", "cat " * 45 + "\ud83d" + " cat" * 99])
def test_what_is_not_text_is_refused_wherever_it_is_met(ours, text):
    with pytest.raises(InvalidInputError, match="Unicode"):
        list(ours.split([text]))
