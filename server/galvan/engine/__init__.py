"""Text to tokens, to scheduled batches, to vectors and scores."""

from galvan.engine.embedder import Embedder, Embeddings
from galvan.engine.engine import Engine
from galvan.engine.model import Model
from galvan.engine.reranker import Ranking, Reranker
from galvan.engine.settings import EngineSettings

__all__ = ["Embedder", "Embeddings", "Engine", "EngineSettings", "Model", "Ranking", "Reranker"]
