"""Lists the public Python names, flags and routes, one promise a line.

`python -m tests.compatibility.surface` adds what is new to surface.txt. It never removes a line.
"""

import inspect
import re
import tempfile
from importlib import import_module
from pathlib import Path

import typer

from galvan import Engine
from galvan.cli import app
from tests.servers import serving

PINNED = Path(__file__).with_name("surface.txt")
_MODULES = [
    *("galvan", "galvan.engine", "galvan.search", "galvan.errors"),
    *("galvan.indexing.readers", "galvan.indexing.embedding"),
    *("galvan_training.pretraining", "galvan_training.finetuning"),
    *("galvan_client", "galvan_client.langchain"),
]
_SINGLE = {
    "galvan_export.exporter": ["export"],
    "galvan.indexing.reindexer": ["reindex"],
    "galvan_training.loop": ["Outcome", "DivergedError"],
}


def python(is_public=lambda pattern: True):
    """A member, or a class's arguments, count only if `is_public` finds them in the manual."""
    names = {module: import_module(module).__all__ for module in _MODULES} | _SINGLE
    for module, name in [(key, one) for key, listed in names.items() for one in listed]:
        found = getattr(import_module(module), name)
        made_by_users = not inspect.isclass(found) or is_public(rf"\b{name}\(")
        yield from _calls(f"{module}.{name}", found if made_by_users else None)
        for base in filter(_is_ours, getattr(found, "__mro__", ())):
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith(("_", "model_config")) and is_public(rf"[`.]{member}\b"):
                    yield from _calls(f"{module}.{name}.{member}", getattr(found, member, None))


def _is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("galvan")


def _calls(name, thing):
    """Each way to pass each argument, and whether it may be left out."""
    yield name
    if not (callable(thing) and _is_ours(thing)):
        return
    try:
        parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    except ValueError:  # an error class, which takes its message as any does
        return
    for place, one in enumerate(parameters):
        if one.kind is one.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {one.name})"
        yield f"{name}({one.name})"
        if one.default is not one.empty:
            yield f"{name}({one.name}?)"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for one in command.params:
            ways = [*one.opts, *one.secondary_opts, *([f"${one.envvar}"] if one.envvar else [])]
            yield from (f"galvan {name} {way}" for way in ways)
            if not one.required:
                yield f"galvan {name} {one.opts[0]}?"


def routes(document):
    def fields(schema, depth=2):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
            yield from fields(inner, depth)
        for name, inner in schema.get("properties", {}).items() if depth else ():
            yield name
            yield from (f"{name}.{below}" for below in fields(inner, depth - 1))

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            yield from (f"{route} takes {one['name']}" for one in operation.get("parameters", ()))
            replies = [one for code, one in operation["responses"].items() if code[0] == "2"]
            for verb, bodies in (("takes", [operation.get("requestBody", {})]), ("gives", replies)):
                for body in bodies:
                    schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                    yield from (f"{route} {verb} {name}" for name in fields(schema))


if __name__ == "__main__":
    manual = "".join(page.read_text("utf-8") for page in PINNED.parents[2].glob("docs/*.md"))
    lines = set(PINNED.read_text().splitlines() if PINNED.exists() else ())
    lines |= {*python(lambda pattern: re.search(pattern, manual)), *flags()}
    with (
        tempfile.TemporaryDirectory() as data,
        Engine() as engine,
        serving(engine, Path(data), token_ids=False) as http,
    ):
        lines |= set(routes(http.get("/openapi.json").json()))
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
