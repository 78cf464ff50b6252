import json

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from galvan.errors import InvalidInputError
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_export.cache import find_bundle
from tests import models

texts = st.text(max_size=30) | st.lists(st.sampled_from(models.WORDS), max_size=70).map(" ".join)
texts |= st.integers(0, 60).map(lambda count: " ".join((models.WORDS * 2)[:count]))


@pytest.fixture(scope="module", params=["bert", "roberta"])
def tokenizers(request, tmp_path_factory):
    folder = models.checkpoint(tmp_path_factory.mktemp("model"), request.param)
    return Tokenizer(find_bundle(str(folder))), transformers.AutoTokenizer.from_pretrained(folder)


@given(text=texts, side=st.sampled_from(["left", "right"]))
def test_a_text_is_truncated_as_in_transformers(tokenizers, text, side):
    ours, reference = tokenizers
    reference.truncation_side = side
    (tokens,) = ours.encode([text], side=side)
    assert tokens.ids.tolist() == reference(text, truncation=True).input_ids
    assert len(tokens) + tokens.truncated == len(reference(text).input_ids)


@given(pair=st.tuples(texts, texts), side=st.sampled_from(["left", "right"]))
def test_a_pair_is_truncated_as_in_transformers(tokenizers, pair, side):
    ours, reference = tokenizers
    reference.truncation_side = side
    (tokens,) = ours.encode_pairs([pair], side=side)
    expected = reference([pair], truncation=True)
    assert tokens.ids.tolist() == expected.input_ids[0]
    assert tokens.second_segment == sum(expected.get("token_type_ids", [[]])[0])


def test_truncating_the_start_keeps_the_prompt(tokenizers):
    ours, reference = tokenizers
    (tokens,) = ours.encode(["red " * 100 + "fish"], prompt="query: ", side="left")
    text = reference.decode(tokens.ids, skip_special_tokens=True)
    assert text.startswith("query")
    assert text.endswith("red fish")


def test_broken_unicode_is_refused(tokenizers):
    with pytest.raises(InvalidInputError, match="Unicode"):
        tokenizers[0].encode(["half \ud83d"])


def test_a_word_list_serves_where_there_is_no_tokenizer_json(tmp_path):
    folder = models.checkpoint(tmp_path)
    vocabulary = models.word_piece_tokenizer().get_vocab()
    (folder / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)), "utf-8")
    (folder / "tokenizer.json").unlink()
    models.edit_json(folder / "tokenizer_config.json", do_lower_case=False)
    expected = transformers.AutoTokenizer.from_pretrained(folder)(models.TEXTS, truncation=True)
    inputs = Tokenizer(find_bundle(str(folder))).encode(models.TEXTS)
    assert [tokens.ids.tolist() for tokens in inputs] == expected.input_ids


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("roberta", {"add_prefix_space": True}),
        ("bert", {"added_tokens_decoder": {"NEXT": {"content": "catdog", "special": False}}}),
        ("bert", {"tokenizer_class": "PreTrainedTokenizerFast"}),
    ],
)
def test_settings_that_transformers_applies_on_loading(tmp_path, family, settings):
    folder = models.checkpoint(tmp_path, family, vocab_size=400)
    text = json.dumps(settings).replace("NEXT", str(len(models.word_piece_tokenizer())))
    models.edit_json(folder / "tokenizer_config.json", **json.loads(text))
    expected = transformers.AutoTokenizer.from_pretrained(folder)("cat catdog", "fish")
    (tokens,) = Tokenizer(find_bundle(str(folder))).encode_pairs([("cat catdog", "fish")])
    assert tokens.ids.tolist() == expected.input_ids
    assert tokens.second_segment == sum(expected.get("token_type_ids", []))


def test_texts_that_are_shared_between_threads_keep_their_order(embedder_folder):
    texts = models.sentences(3000, longest=30)
    inputs = Tokenizer(find_bundle(str(embedder_folder)), threads=3).encode(texts)
    expected = transformers.AutoTokenizer.from_pretrained(embedder_folder)(texts, truncation=True)
    assert [tokens.ids.tolist() for tokens in inputs] == expected.input_ids
