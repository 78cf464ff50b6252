"""How a ColBERT model's queries are expanded, and which tokens' vectors it keeps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError


class MultiVectorTokens:
    def __init__(self, tokenizer: Tokenizer) -> None:
        manifest = tokenizer.bundle.manifest
        assert manifest.multi_vector
        self._settings = settings = manifest.multi_vector
        self._tokenizer = tokenizer
        find_id = tokenizer.backend.token_to_id
        self._expansion_id = find_id(settings.expansion_token)
        if settings.expansion_length and self._expansion_id is None:
            raise ModelError(
                f"{manifest.source} expands queries with {settings.expansion_token!r}, which is "
                "not in its vocabulary."
            )
        self._skipped_ids = [
            token_id for token_id in map(find_id, settings.skipped_tokens) if token_id is not None
        ]

    def query_limit(self, prompt: str) -> int:
        """Return how many tokens of its own text a query with this prompt may keep."""
        tokenizer = self._tokenizer
        added = len(tokenizer.prefix_ids) + tokenizer.count(prompt) + len(tokenizer.suffix_ids)
        if added >= self._settings.query_length:
            raise ModelError("The query prompt leaves no room for a query. Use a shorter one.")
        return self._settings.query_length - added

    def expand(self, queries: Sequence[Tokens]) -> list[Tokens]:
        """Pad each short query with tokens whose vectors act as extra search terms."""
        settings = self._settings
        expanded = []
        for query in queries:
            count = max(settings.expansion_length - len(query), 0)
            padding = np.array([self._expansion_id] * count, np.int32)
            unattended = 0 if settings.attends_to_expansion else count
            ids = np.concatenate([query.ids, padding])
            expanded.append(replace(query, ids=ids, unattended_suffix=unattended))
        return expanded

    def keep(self, tokens: Tokens, rows: Floats, *, is_query: bool) -> Floats:
        """Return a copy of the rows whose tokens are not skipped, as punctuation usually is."""
        skips = ("query" if is_query else "document") in self._settings.skipped_in
        return rows[~np.isin(tokens.ids, self._skipped_ids if skips else [])]
