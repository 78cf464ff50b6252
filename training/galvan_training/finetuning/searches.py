"""What embedders and rerankers learn from, whichever shape the user's data has."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveInt

from galvan.data.documents import with_title
from galvan.data.readers.formats import PAGES, format_by_name
from galvan.evaluation.retrieval import RetrievalSet, read_corpus
from galvan.evaluation.similarity import ScoredPairs
from galvan.evaluation.tables import Examples
from galvan.search import Document
from galvan_core.support.errors import InvalidInputError
from galvan_training.finetuning.documents import made_up_pairs
from galvan_training.finetuning.task import Data, TuningSettings, hold_out, read_and_split

MADE_UP = (
    "The pairs were made from the documents, and are easier than real queries: scores on them "
    "overstate the gain. Before serving this model, run `galvan eval` on real queries."
)


class SearchSettings(TuningSettings):
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    most_held_out: PositiveInt = 500
    split: str = "train"
    """Which of a BEIR folder's judgements to learn from."""
    sentences: Annotated[int, Field(ge=0, le=8)] = 1
    """How many sentences of each passage become queries, where there are only documents."""
    negatives: Annotated[int, Field(ge=0, le=50)] | None = None
    """Wrong answers shown with each right one: the data's own first, and then mined ones."""
    retriever: str | None = None
    """The embedder that mines them."""


class Scored(NamedTuple):
    first: str
    second: str
    score: float


@dataclass(frozen=True)
class Query:
    text: str
    grades: dict[str, int]

    @property
    def positives(self) -> list[str]:
        return [id_ for id_, grade in self.grades.items() if grade > 0]

    @property
    def negatives(self) -> list[str]:
        return [id_ for id_, grade in self.grades.items() if grade <= 0]


@dataclass(frozen=True)
class Searches:
    shape: str
    documents: dict[str, Document]
    training: list[Query]
    held: list[Query]
    caution: str | None = None

    def text(self, id_: str) -> str:
        return with_title(self.documents[id_].title, self.documents[id_].text)

    def as_set(self, queries: list[Query]) -> RetrievalSet:
        numbered = {str(number): query for number, query in enumerate(queries)}
        return RetrievalSet(
            list(self.documents.values()),
            {id_: query.text for id_, query in numbered.items()},
            {id_: query.grades for id_, query in numbered.items()},
        )


def has_scores(data: Data) -> bool:
    return _is_pairs(data) and data.table.is_scored


def read_scored(data: Data, settings: TuningSettings) -> tuple[list[Scored], list[Scored]]:
    def read(examples: Examples) -> list[Scored]:
        pairs = ScoredPairs.of(examples.table)
        return list(map(Scored, pairs.firsts, pairs.seconds, pairs.scores))

    return read_and_split(read, lambda pair: pair.first, data, settings)


def read_searches(data: Data, settings: SearchSettings) -> Searches:
    path, dev = data.path, data.dev and data.dev.path
    if (path / "qrels").is_dir():
        if settings.split == "test" or not any(path.glob(f"qrels/{settings.split}.tsv*")):
            raise InvalidInputError(
                f"Training reads {path}/qrels/train.tsv, or the file that --set split=NAME names, "
                "and never test.tsv. To learn from the documents alone, name the corpus file."
            )
        shape, found = "judged queries", RetrievalSet.read(path, settings.split)
        held = RetrievalSet.read(path, dev) if dev else None
    elif _is_pairs(data):
        found = RetrievalSet.of_pairs(data.table)
        held = RetrievalSet.of_pairs(data.dev.table) if data.dev else None
        shape = "triplets" if any(query.negatives for query in _queries(found)) else "pairs"
    else:
        return _from_documents(data, settings)
    documents = _documents(found)
    if held and held.corpus != found.corpus:
        documents |= _documents(held)
    for one in filter(None, (found, held)):
        if absent := one.absent(documents):
            raise InvalidInputError(f"{absent} Add what is missing, or remove those judgements.")
    if not held:
        split = hold_out(_queries(found), lambda query: query.text, data, settings)
        return Searches(shape, documents, *split)
    asked = set(held.queries.values())
    training = [query for query in _queries(found) if query.text not in asked]
    if not (training and _queries(held)):
        raise InvalidInputError(f"{path} and {dev} each need answered queries of their own.")
    return Searches(shape, documents, training, _queries(held))


def _from_documents(data: Data, settings: SearchSettings) -> Searches:
    if data.dev:
        raise InvalidInputError("--dev is for labelled data. Score real queries with galvan eval.")
    made = list(made_up_pairs(read_corpus(data.path, data.columns), settings.sentences))
    if len({pair.document for pair in made}) < 3:
        raise InvalidInputError(
            f"{data.path} gives too few pairs: it needs documents with a title, or with several "
            "sentences. For a table of pairs, name its columns: --first-field, --second-field."
        )
    training, held = (
        [Query(pair.query, {str(pair.passage.id): 1}) for pair in pairs]
        for pairs in hold_out(made, lambda pair: pair.document, data, settings)
    )
    documents = {str(pair.passage.id): pair.passage for pair in made}
    return Searches("titles and sentences as queries", documents, training, held, MADE_UP)


def _is_pairs(data: Data) -> bool:
    if data.path.is_dir() or (data.columns.format or format_by_name(data.path.name)) in PAGES:
        return False
    return not data.columns.text_fields and data.table.has_first


def _documents(found: RetrievalSet) -> dict[str, Document]:
    return {str(document.id): document for document in found.documents()}


def _queries(found: RetrievalSet) -> list[Query]:
    queries = (Query(found.queries[id_], grades) for id_, grades in found.judgements.items())
    return [query for query in queries if query.positives]
