"""Scores an embedder by how well its cosine similarities correlate with pairs' scores."""

from collections.abc import Callable, Sequence

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.scored_pairs import ScoredPair, read_scored_pairs
from galvan.engine.tasks.embed import Embedder
from galvan.evaluation.scores import ExampleScores
from galvan_core.support.arrays import Floats


def prepare(model: Embedder, file: DatasetFile) -> Callable[[], ExampleScores]:
    pairs = read_scored_pairs(file)

    def embed_queries(texts: list[str]) -> Floats:
        return model.embed(texts, input_type="query").vectors

    return lambda: score_similarities(pairs, embed_queries)


def score_similarities(
    pairs: Sequence[ScoredPair], embed_queries: Callable[[list[str]], Floats]
) -> ExampleScores:
    """Neither text of a pair answers the other, so both are embedded as queries."""
    firsts = embed_queries([pair.first for pair in pairs])
    seconds = embed_queries([pair.second for pair in pairs])
    cosines = (firsts * seconds).sum(axis=1)
    return ExampleScores.correlated([pair.score for pair in pairs], cosines)
