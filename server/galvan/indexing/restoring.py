"""Reads a dump back into a collection. Nothing is embedded, so no model is needed."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from galvan.data.dumps import Header, open_dump
from galvan.data.readers import Rejected
from galvan.data.readers.rows import ReadError
from galvan.indexing.dump_feeds import dump_feed
from galvan.indexing.indexer import Indexer
from galvan.search import Collection, Database
from galvan.search.analysis.languages import check_language
from galvan.search.dumping import chunking_of
from galvan.search.settings import RECORDED_OPTIONS, CollectionSettings, ModelRecord
from galvan.search.stores.records import Progress
from galvan_core.support.errors import ConflictError, InvalidInputError, NotFoundError
from galvan_export.options import ExportOptions

_EXPORT_OPTIONS = TypeAdapter(ExportOptions)


def restore(
    database: Database,
    name: str,
    path: str | Path,
    *,
    model: str | None = None,
    language: str | None = None,
    on_progress: Callable[[Progress], object] = lambda _: None,
) -> Progress:
    """Index a dump, and make the collection if needed. The first damaged row raises an error.

    `model` says where the dump's model is, if it is no longer where it was loaded from.
    """
    dump = open_dump(Path(path))
    if dump is None:
        raise InvalidInputError(f"{path} is not a file that `galvan dump` wrote.")
    feed = dump_feed(dump)
    collection = create_for(database, name, dump.header, model, language)
    return Indexer(collection, feed).run(on_reject=_refuse, on_progress=on_progress)


def create_for(
    database: Database, name: str, header: Header, model: str | None, language: str | None
) -> Collection:
    """Make a collection with the dump's settings, unless it exists."""
    try:
        database.collection(name)
    except NotFoundError:
        database.catalog.create(name, _settings(database, header, model, language))
    return database.create(name, model=model, language=language)


def _settings(
    database: Database, header: Header, model: str | None, language: str | None
) -> CollectionSettings:
    language = language or header.language
    check_language(language)
    chunking = chunking_of(header)
    if model:
        embedder = database.models.embedder(model)
        if header.model and embedder.manifest.space_id != header.model.space_id:
            raise ConflictError(
                f"The dump holds vectors of {header.model.source} (space {header.model.space_id}), "
                f"not of {model}. Restore it without --model, and then run `galvan reindex`."
            )
        settings = CollectionSettings.for_model(embedder, chunking or not header.model, language)
        if settings.dimensions != header.dimensions:
            raise ConflictError(f"The dump's vectors have another size than those of {model}.")
        return settings
    settings = CollectionSettings.for_vectors(header.dimensions, language)
    if header.model is None:
        return settings
    _check_options(header.model.options)
    record = ModelRecord(**dict(header.model))
    return settings.model_copy(update={"model": record, "chunking": chunking})


def _check_options(options: dict[str, object]) -> None:
    with suppress(ValidationError):
        _EXPORT_OPTIONS.validate_python(options)
        if options.keys() <= set(RECORDED_OPTIONS):
            return
    raise InvalidInputError("The dump is damaged. Its model's options are not valid.")


def _refuse(row: Rejected) -> None:
    raise ReadError(row)
