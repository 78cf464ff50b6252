"""A corpus, and queries with relevance judgements, from a BEIR folder or a table of pairs."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from galvan.data.datasets.files import DatasetFile, valid_text
from galvan.data.documents import Document
from galvan.data.readers.formats import read_rows
from galvan.data.readers.formats.delimited import read_tsv
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import ReadError, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan.data.readers.source import Source
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest


@dataclass(frozen=True)
class JudgedQuery:
    id: str
    text: str
    grades: dict[str, int] = field(default_factory=dict)
    """The relevance grade of each judged document, by its id. A grade above zero is relevant."""

    @property
    def positives(self) -> list[str]:
        return [id_ for id_, grade in self.grades.items() if grade > 0]

    @property
    def negatives(self) -> list[str]:
        return [id_ for id_, grade in self.grades.items() if grade <= 0]


@dataclass(frozen=True)
class RetrievalDataset:
    corpus: Path | list[Document]
    """A corpus file stays on disk, since it may be larger than memory."""
    queries: list[JudgedQuery]
    judgement_rows: dict[str, Row] = field(default_factory=dict)
    """The row that first judges each document, by the document's id."""

    def documents(self) -> Iterator[Document]:
        return iter(self.corpus) if isinstance(self.corpus, list) else read_corpus(self.corpus)

    def missing_document(self, corpus_ids: Container[object]) -> Rejected | None:
        """Describe the first judgement of a document that is not in the corpus, if there is one."""
        missing = [id_ for id_ in self.judgement_rows if id_ not in corpus_ids]
        if not missing:
            return None
        reason = f"the corpus has no document {quote(missing[0])}"
        if len(missing) > 1:
            reason += f", nor {len(missing) - 1:,} more that are judged"
        row = self.judgement_rows[missing[0]]
        return Rejected(row.file, row.line, f"{reason}.")


def read_beir(folder: Path, split: str | Path = "test") -> RetrievalDataset:
    """Read the queries that `split` judges. It is a name in the qrels folder, or a qrels file."""
    corpus = _beir_file(folder, "corpus.jsonl")
    query_rows = read_rows(_beir_file(folder, "queries.jsonl"))
    query_texts = {row.id("_id", "id"): valid_text(row, "text") for row in query_rows}
    qrels = split if isinstance(split, Path) else _beir_file(folder, f"qrels/{split}.tsv")
    queries: dict[str, JudgedQuery] = {}
    judgement_rows: dict[str, Row] = {}
    for index, row in enumerate(read_tsv(qrels, ("query", "document", "grade"))):
        is_header = index == 0 and row.text("grade")[:1].isalpha()
        if is_header or not any(row.fields.values()):
            continue
        query_id = row.text("query")
        document_id = row.text("document")
        if query_id not in query_texts:
            raise row.error(f"queries.jsonl has no query {quote(query_id)}.")
        grade = row.number("grade")
        if not grade.is_integer():
            raise row.error("a grade must be a whole number.")
        query = queries.setdefault(query_id, JudgedQuery(query_id, query_texts[query_id]))
        query.grades[document_id] = int(grade)
        judgement_rows.setdefault(document_id, row)
    if not queries:
        raise InvalidInputError(f"{qrels} holds no judgements.")
    return RetrievalDataset(corpus, list(queries.values()), judgement_rows)


def read_query_pairs(file: DatasetFile) -> RetrievalDataset:
    """Read rows of a query, a positive and any negatives. Those texts make up the corpus."""
    queries: dict[str, JudgedQuery] = {}
    documents: dict[str, Document] = {}
    for row in file.rows:
        query_text, positive = file.pair(row)
        if not (query_text.strip() and positive.strip()):
            raise row.error("one of the pair's texts is empty.")
        query = queries.setdefault(query_text, JudgedQuery(digest(query_text), query_text))
        for text in (positive, *file.negatives(row)):
            document_id = digest(text)
            documents[document_id] = Document(id=document_id, text=text)
            if text == positive:
                query.grades[document_id] = 1
            else:
                query.grades.setdefault(document_id, 0)  # Another row may have it as a positive.
    file.warn_of_unread_numbers()
    return RetrievalDataset(list(documents.values()), list(queries.values()))


def read_corpus(path: Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """Yield the documents of a file or a folder. A bad row or a repeated id is an error."""
    with SeenIds() as seen:
        for item in Source(path, options).read(seen):
            if isinstance(item, Rejected):
                raise ReadError(item)
            yield item.document


def _beir_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.exists():
            return path
    raise InvalidInputError(
        f"{folder} has no {name}. A BEIR folder holds corpus.jsonl, queries.jsonl and "
        "qrels/SPLIT.tsv. For other data, name the file itself."
    )
