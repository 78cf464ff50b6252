"""Which of transformers' tokenizer classes loads a model. That decides which settings count."""

from galvan_export.tasks.task import Config

GENERIC = {"PreTrainedTokenizer", "TokenizersBackend"}
"""These take tokenizer.json as it is."""
BERT = {"BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"}
"""These have BERT's special tokens, so that vocab.txt alone describes them."""
WORD_PIECE = BERT | {
    "ConvBertTokenizer",
    "FunnelTokenizer",
    "LayoutLMTokenizer",
    "MobileBertTokenizer",
    "MPNetTokenizer",
    "SqueezeBertTokenizer",
}
"""These build BERT's normaliser from tokenizer_config.json, whatever tokenizer.json holds."""
BYTE_LEVEL = {"BartTokenizer", "GPT2Tokenizer", "LongformerTokenizer", "RobertaTokenizer"}
"""These add a space before a text only if tokenizer_config.json says so."""
BUILT_IN = {
    *GENERIC,
    *WORD_PIECE,
    *BYTE_LEVEL,
    "AlbertTokenizer",
    "CamembertTokenizer",
    "DebertaTokenizer",
    "DebertaV2Tokenizer",
    "GemmaTokenizer",
    "LlamaTokenizer",
    "Qwen2Tokenizer",
    "T5Tokenizer",
    "XLMRobertaTokenizer",
}

_BERT_MODELS = (
    "bert",
    "convbert",
    "distilbert",
    "electra",
    "ernie",
    "megatron-bert",
    "mobilebert",
    "nomic_bert",
    "squeezebert",
)
_BY_MODEL_TYPE = {
    **dict.fromkeys(_BERT_MODELS, "BertTokenizer"),
    **dict.fromkeys(("bart", "longformer", "roberta"), "RobertaTokenizer"),
    "gpt2": "GPT2Tokenizer",
    "mpnet": "MPNetTokenizer",
}


def tokenizer_class(config: Config, tokenizer_config: Config) -> str | None:
    """Return the class's name without "Fast", or None if that is not known."""
    model_type = config.get("model_type", "")
    if model_type == "modernbert":  # transformers overrules whatever such a model declares.
        return "TokenizersBackend"
    declared: str | None = tokenizer_config.get("tokenizer_class") or config.get("tokenizer_class")
    return declared.removesuffix("Fast") if declared else _BY_MODEL_TYPE.get(model_type)
