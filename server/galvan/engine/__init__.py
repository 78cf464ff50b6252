"""Text to tokens, to scheduled batches, to vectors and scores."""

from galvan.engine.answerer import Answer, Answerer
from galvan.engine.classifier import Classes, Classifier, Label
from galvan.engine.embedder import Embedder, Embeddings
from galvan.engine.engine import Engine
from galvan.engine.model import Model
from galvan.engine.reranker import Ranking, Reranker
from galvan.engine.settings import EngineSettings
from galvan.engine.tagger import Tag, Tagger
from galvan.engine.token_vectors import TokenVectors

__all__ = [
    "Answer",
    "Answerer",
    "Classes",
    "Classifier",
    "Embedder",
    "Embeddings",
    "Engine",
    "EngineSettings",
    "Label",
    "Model",
    "Ranking",
    "Reranker",
    "Tag",
    "Tagger",
    "TokenVectors",
]
