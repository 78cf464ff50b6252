"""Reads documents and vectors in pieces of a bounded size, and refuses damaged ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from sqlite3 import Connection, DatabaseError, sqlite_version_info
from typing import Any, NamedTuple

import numpy as np
import orjson

from galvan.data.documents import Passages, are_unit_vectors
from galvan.data.outline import Outline, check_outline, outline_from_json
from galvan.data.patches import Patches
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search.stores.records import StoredDocument
from galvan.search.stores.sqlite.arrays import Rows
from galvan.search.stores.sqlite.reads import MAX_PARAMETERS, select, select_in
from galvan_core.support.arrays import Floats
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError

PAGE_BYTES = 2**23
_BATCH_MEMORY = 2**22
_MAX_PAGE_VECTORS = 8192
_BYTES_PER_ROW = 100  # This stands for the Python objects around a row's values.
# One wide character makes Python keep a whole text at four bytes a character. SQLite's copy and
# the encoder's are beside it for a moment.
_MEMORY_PER_STORED_BYTE = 6

# `octet_length` does not read the value. The older form holds one value at a time.
_LENGTH = "octet_length({})" if sqlite_version_info >= (3, 43) else "length(CAST({} AS BLOB))"
_DOCUMENT_BYTES = " + ".join(
    f"ifnull({_LENGTH.format(column)}, 0)" for column in ("id", "source", "title", "text")
)
_DOCUMENT_BYTES += f" + ifnull(length(metadata), 0) + {_BYTES_PER_ROW}"
# These are parsed as they are read, which takes up to four times the memory that a text does.
_DOCUMENT_BYTES += " + 4 * (ifnull(length(outline), 0) + ifnull(length(patched_keys), 0))"

Loaded = tuple[StoredDocument, Passages]


class Batch(NamedTuple):
    rows: list[int]
    memory: int
    """The most memory that loading these documents takes."""


def fetch(db: Connection, ids: Iterable[str]) -> list[StoredDocument]:
    query = f"SELECT row, {_DOCUMENT_BYTES} FROM documents WHERE id IN ({{}})"
    return _claim_and_read(db, list(select_in(db, query, set(ids))))


def page(db: Connection, after: int, limit: int) -> list[StoredDocument]:
    """Return the documents after a row, ending with the one that reaches `PAGE_BYTES`."""
    query = f"SELECT row, {_DOCUMENT_BYTES} FROM documents WHERE row > ? ORDER BY row LIMIT ?"
    with closing(db.execute(query, (after, limit))) as sizes:
        first_page = _first_page(sizes)
    return _claim_and_read(db, first_page)


def page_of(db: Connection, rows: Sequence[int]) -> list[StoredDocument]:
    """Return these documents in order, ending with the one that reaches `PAGE_BYTES`."""
    query = f"SELECT row, {_DOCUMENT_BYTES} FROM documents WHERE row = ?"
    sizes = ((select(db, query, row) or [(row, 0)])[0] for row in rows)
    return _claim_and_read(db, _first_page(sizes))


def batches(db: Connection, rows: Sequence[int], dimensions: int) -> list[Batch]:
    """Group documents, in the order given, so that each group is small with its passages."""
    query = (
        f"SELECT row, ? * ({_DOCUMENT_BYTES}) + "
        "? * (SELECT count(*) FROM passages WHERE document = documents.row) "
        "FROM documents WHERE row IN ({})"
    )
    memory = dict(select_in(db, query, rows, _MEMORY_PER_STORED_BYTE, _passage_memory(dimensions)))
    if memory.keys() != set(rows):
        raise DatabaseError("an index names a document that does not exist")
    groups = batched(rows, weight=memory.__getitem__, max_weight=_BATCH_MEMORY)
    return [Batch(group, sum(memory[row] for row in group)) for group in groups]


def stream(db: Connection, groups: Iterable[Batch], dimensions: int) -> Iterator[Loaded]:
    """Yield documents with their passages, holding one batch at a time."""
    for batch in groups:
        with current_caller().memory.borrowing(batch.memory):
            for loaded in with_passages(db, batch.rows, dimensions):
                stop_if_abandoned()
                yield loaded


def with_passages(db: Connection, rows: Sequence[int], dimensions: int) -> list[Loaded]:
    query = (
        "SELECT document, start, end, vector FROM passages WHERE document IN ({}) "
        "ORDER BY document, row"
    )
    spans = defaultdict(list)
    first_positions: dict[int, int] = {}
    owners = []
    vectors = []
    for position, (row, start, end, vector) in enumerate(select_in(db, query, rows)):
        spans[row].append((start, end))
        first_positions.setdefault(row, position)
        owners.append(row)
        vectors.append(vector)
    documents = _documents(db, rows)
    matrix = _matrix(db, vectors, owners, dimensions)

    loaded = []
    for document in documents:
        own_spans = spans[document.key]
        _check_spans(document, own_spans)
        first = first_positions[document.key]
        loaded.append((document, Passages(own_spans, matrix[first : first + len(own_spans)])))
    return loaded


def vector_pages(db: Connection, dimensions: int, after: int = 0) -> Iterator[tuple[Rows, Floats]]:
    """Yield passages in row order. Each page is its own query, so checkpoints are not held up."""
    query = "SELECT row, document, vector FROM passages WHERE row > ? ORDER BY row LIMIT ?"
    results = select(db, query, after, _vectors_per_page(dimensions))
    while results:
        rows, documents, vectors = zip(*results, strict=True)
        if np.diff([after, *rows]).min() < 1:
            raise DatabaseError("its passages are out of order")
        yield np.array(rows, np.int64), _matrix(db, vectors, documents, dimensions)
        after = rows[-1]
        results = select(db, query, after, _vectors_per_page(dimensions))


def vectors_of(
    db: Connection, document_rows: Sequence[int], dimensions: int
) -> Iterator[tuple[Sequence[int], Floats]]:
    """Yield pages of these documents' passages: the document's row for each, and the vectors."""
    query = "SELECT document, vector FROM passages WHERE document IN ({})"
    page_size = _BATCH_MEMORY // _passage_memory(dimensions)
    for rows in batched(document_rows, MAX_PARAMETERS):
        wanted = set(rows)
        with closing(db.execute(query.format(",".join("?" * len(rows))), rows)) as cursor:
            for results in batched(cursor, page_size):
                stop_if_abandoned()
                documents, vectors = zip(*results, strict=True)
                if not wanted.issuperset(documents):
                    raise DatabaseError("its passages do not match its documents")
                yield documents, _matrix(db, vectors, documents, dimensions)


def sample_vectors(db: Connection, passage_rows: Rows, count: int, dimensions: int) -> Floats:
    rows = np.sort(np.random.default_rng(0).permutation(passage_rows)[:count]).tolist()
    results = select_in(db, "SELECT document, vector FROM passages WHERE row IN ({})", rows)
    sample = np.empty((len(rows), dimensions), np.float32)
    filled = 0
    for group in batched(results, _vectors_per_page(dimensions)):
        documents, vectors = zip(*group, strict=True)
        sample[filled : filled + len(group)] = _matrix(db, vectors, documents, dimensions)
        filled += len(group)
    return sample[:filled]  # Some of the passages may have been deleted meanwhile.


def damaged_document(id_: object, part: str) -> DatabaseError:
    return DatabaseError(
        f"the document {id_!r:.100} has damaged {part}, and can be deleted and stored again"
    )


def check_metadata(id_: object, metadata: Any) -> None:
    with suppress(orjson.JSONDecodeError):
        if isinstance(orjson.loads(metadata), dict):
            return
    raise damaged_document(id_, "metadata")


def parse_patches(id_: object, patched_keys: Any, is_complete: Any) -> Patches:
    with suppress(orjson.JSONDecodeError):
        keys = {} if patched_keys is None else orjson.loads(patched_keys)
        if keys is True or isinstance(keys, dict):
            return Patches(keys, bool(is_complete))
    raise damaged_document(id_, "patches")


def _first_page(sizes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    return next(batched(sizes, weight=lambda pair: pair[1], max_weight=PAGE_BYTES), [])


def _claim_and_read(db: Connection, sizes: list[tuple[int, int]]) -> list[StoredDocument]:
    current_caller().memory.reserve(_MEMORY_PER_STORED_BYTE * sum(size for _, size in sizes))
    return _documents(db, [row for row, _ in sizes])


def _passage_memory(dimensions: int) -> int:
    return 2 * (4 * dimensions + _BYTES_PER_ROW)  # The vectors are copied once, into a matrix.


def _documents(db: Connection, rows: Sequence[int]) -> list[StoredDocument]:
    query = (
        "SELECT row, id, source, digest, title, metadata, text, outline, patched_keys, "
        "patches_complete FROM documents WHERE row IN ({})"
    )
    documents = {columns[0]: _checked_document(columns) for columns in select_in(db, query, rows)}
    if documents.keys() != set(rows):
        raise DatabaseError("an index names a document that does not exist")
    return [documents[row] for row in rows]


def _checked_document(columns: tuple[Any, ...]) -> StoredDocument:
    row, id_, source, digest, title, metadata, text, outline_json, *patch_columns = columns
    if set(map(type, (id_, source or "", title or "", text))) != {str}:
        raise damaged_document(id_, "text")
    check_metadata(id_, metadata)
    outline = None if outline_json is None else _parse_outline(id_, outline_json, len(text))
    patches = parse_patches(id_, *patch_columns)
    return StoredDocument(row, id_, source, digest, title, metadata, text, outline, patches)


def _parse_outline(id_: str, outline_json: Any, text_length: int) -> Outline:
    with suppress(orjson.JSONDecodeError, InvalidInputError):
        outline = outline_from_json(orjson.loads(outline_json))
        if outline is not None:
            check_outline(outline, text_length)
            return outline
    raise damaged_document(id_, "headings or pages")


def _check_spans(document: StoredDocument, spans: list[tuple[Any, Any]]) -> None:
    length = len(document.text)
    if not spans or not all(
        type(start) is type(end) is int and 0 <= start <= end <= length for start, end in spans
    ):
        raise damaged_document(document.id, "passages")


def _vectors_per_page(dimensions: int) -> int:
    return min(_MAX_PAGE_VECTORS, PAGE_BYTES // (4 * dimensions))


def _matrix(
    db: Connection, vectors: Sequence[Any], document_rows: Sequence[int], dimensions: int
) -> Floats:
    """Join stored vectors. Each was stored at unit length, so any other length is damage."""
    size = 4 * dimensions
    is_sound: Any = [isinstance(vector, bytes) and len(vector) == size for vector in vectors]
    if all(is_sound):
        matrix = np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), dimensions)
        is_sound = are_unit_vectors(matrix)
        if is_sound.all():
            return matrix
    row = document_rows[int(np.argmin(is_sound))]
    ((id_,),) = select(db, "SELECT (SELECT id FROM documents WHERE row = ?)", row)
    raise damaged_document(id_, "vectors")
