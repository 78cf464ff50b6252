"""Fits a checkpoint's tokenizer to the way that its modules use it."""

import tokenizers

from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.static import static_tokenizer
from galvan_export.checkpoint.vocabulary import build_tokenizer


def bundle_tokenizer(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    modules = checkpoint.modules
    tokenizer = static_tokenizer(modules) if modules.table_file else build_tokenizer(checkpoint)
    if modules.table_file or modules.template:
        tokenizer.post_processor = None  # These models get no special tokens around a text.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    for marker in modules.markers:
        _keep_whole(tokenizer, marker)
    return tokenizer


def _keep_whole(tokenizer: tokenizers.Tokenizer, marker: str) -> None:
    """BERT's tokenizer would split [unused0] at its brackets, though it has that token."""
    for token in (marker, *marker.split()[:1]):
        if tokenizer.token_to_id(token) is not None:
            if tokenizer.encode(token, add_special_tokens=False).tokens != [token]:
                tokenizer.add_special_tokens([tokenizers.AddedToken(token, normalized=False)])
            return
