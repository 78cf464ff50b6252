"""Queries, a corpus, and judgements of which documents answer which queries."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from galvan.data.readers import ReadOptions, Rejected, Row, SeenIds, Source, read_rows, read_tsv
from galvan.evaluation.marks import Marks
from galvan.evaluation.measures import ndcg, recall, reciprocal_rank
from galvan.evaluation.tables import Table, text_of
from galvan.search import Document
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest

_MEASURES = {
    "ndcg@10": (ndcg, 10),
    "recall@100": (recall, 100),
    "mrr@10": (reciprocal_rank, 10),
}
DEPTH = max(k for _, k in _MEASURES.values())


@dataclass(frozen=True)
class RetrievalSet:
    corpus: Path | list[Document]
    queries: dict[str, str]
    """Only those that are judged in the split."""
    judgements: dict[str, dict[str, int]]
    rows: dict[str, Row] = field(default_factory=dict, repr=False)
    """Where each document is first judged."""

    @classmethod
    def read(cls, folder: Path, split: str | Path = "test") -> Self:
        """A folder in BEIR's layout. `split` is a name in its qrels folder, or a file like them."""
        corpus = _find(folder, "corpus.jsonl")
        rows = read_rows(_find(folder, "queries.jsonl"))
        queries = {row.id("_id", "id"): text_of(row, "text") for row in rows}
        judgements: dict[str, dict[str, int]] = defaultdict(dict)
        judged: dict[str, Row] = {}
        path = split if isinstance(split, Path) else _find(folder, f"qrels/{split}.tsv")
        for index, row in enumerate(read_tsv(path, ("query", "document", "grade"))):
            query = row.text("query")
            if not any(row.fields.values()) or (index == 0 and row.text("grade")[:1].isalpha()):
                continue  # an empty row, or the header
            if query not in queries:
                raise row.error(f"queries.jsonl has no query {query!r}.")
            if not row.number("grade").is_integer():
                raise row.error("a grade must be a whole number.")
            judgements[query][row.text("document")] = int(row.number("grade"))
            judged.setdefault(row.text("document"), row)
        if not judgements:
            raise InvalidInputError(f"{path} holds no judgements.")
        return cls(corpus, {id_: queries[id_] for id_ in judgements}, dict(judgements), judged)

    @classmethod
    def of_pairs(cls, table: Table) -> Self:
        """A table of queries, each with a text that answers it and perhaps some that do not."""
        queries, texts = dict[str, str](), dict[str, str]()
        judgements: dict[str, dict[str, int]] = defaultdict(dict)
        for row in table.rows:
            query, positive = table.pair(row)
            if not (query.strip() and positive.strip()):
                raise row.error("one of the pair's texts is empty.")
            queries[asked := digest(query)] = query
            for text in (positive, *table.negatives(row)):
                texts[id_ := digest(text)] = text
                judgements[asked][id_] = max(int(text == positive), judgements[asked].get(id_, 0))
        table.note_unread_numbers()
        corpus = [Document(id=id_, text=text) for id_, text in texts.items()]
        return cls(corpus, queries, dict(judgements))

    def documents(self) -> Iterator[Document]:
        return iter(self.corpus) if isinstance(self.corpus, list) else read_corpus(self.corpus)

    def absent(self, ids: Container[object]) -> Rejected | None:
        """The first judgement of a document that is not among these."""
        missing = [(id_, row) for id_, row in self.rows.items() if id_ not in ids]
        for id_, row in missing:
            more = f", nor {len(missing) - 1:,} more that are judged" * (len(missing) > 1)
            return Rejected(row.file, row.line, f"the corpus has no document {id_!r}{more}.")
        return None

    def mark(self, rankings: Sequence[Sequence[str]]) -> Marks:
        """Given each query's best ids in order."""
        judged = list(zip(rankings, self.judgements.values(), strict=True))
        return Marks.of_means(
            {
                name: [measure(ranking, judgements, k) for ranking, judgements in judged]
                for name, (measure, k) in _MEASURES.items()
            }
        )

    def score(self, rankings: list[list[str]]) -> dict[str, float]:
        return self.mark(rankings).figures()


def read_corpus(path: Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """The documents of a file or a folder. A bad row, or a repeated id, stops the reading."""
    with SeenIds() as seen:
        for item in Source(path, options).read(seen):
            if isinstance(item, Rejected):
                raise InvalidInputError(str(item))
            yield item.document


def _find(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.exists():
            return path
    raise InvalidInputError(
        f"{folder} has no {name}. A BEIR folder holds corpus.jsonl, queries.jsonl and "
        "qrels/SPLIT.tsv; for other data, name the file itself."
    )
