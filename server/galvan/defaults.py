"""What Galvan uses unless told otherwise."""

from platformdirs import user_data_path

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MODELS = (EMBEDDER, RERANKER)
DATA = user_data_path("galvan")
QUEUE_TOKENS = 131_072
CACHE_MB = 64
