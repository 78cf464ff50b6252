"""Reads the token ids that OpenAI's clients may send. They are cl100k_base's, never the model's."""

import logging
import os
import threading

import tiktoken

from galvan_core.support.errors import InvalidInputError, UnavailableError
from galvan_export.cache import cache_folder

log = logging.getLogger("galvan")

_CURE = "Send text instead; in LangChain, set check_embedding_ctx_length=False."


class OpenAIVocabulary:
    """Loaded in the background, since the first load is a download."""

    def __init__(self) -> None:
        self._encoding: tiktoken.Encoding | None = None
        self._loader = threading.Thread(target=self._load, name="galvan-vocabulary", daemon=True)

    def start_loading(self) -> None:
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(cache_folder() / "tiktoken"))
        self._loader.start()

    def _load(self) -> None:
        try:
            self._encoding = tiktoken.get_encoding("cl100k_base")
        except (OSError, ValueError):
            log.warning("OpenAI's vocabulary could not be downloaded, so token ids are refused.")

    def decode(self, ids: list[int]) -> str:
        if self._loader.is_alive():
            self._loader.join(5)
        if self._loader.is_alive():
            raise UnavailableError(f"OpenAI's vocabulary is still loading. {_CURE}")
        if self._encoding is None:
            raise InvalidInputError(f"This server does not have OpenAI's vocabulary. {_CURE}")
        try:
            # A client may have cut the ids inside a character.
            return self._encoding.decode(ids, errors="ignore")
        except KeyError:
            raise InvalidInputError(f"These token ids are not cl100k_base's. {_CURE}") from None
