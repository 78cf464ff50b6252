"""Flags that the training commands share. Each stands for the setting of the same name."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from galvan_core.support.errors import InvalidInputError


def flag(help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="Training")


Out = Annotated[
    Path, Option(metavar="DIR", help="The run's folder. The same command again resumes it.")
]
Steps = Annotated[int | None, flag("Train for this many steps.")]
Minutes = Annotated[float | None, flag("Train for this long.")]
BatchSize = Annotated[int | None, flag("Examples that one process takes at a time.")]
Accumulate = Annotated[int | None, flag("Batches whose gradients make one step.")]
LearningRate = Annotated[float | None, flag("The peak learning rate.")]
Seed = Annotated[int | None, flag("Seeds the weights, the order and the dropout.")]
Device = Annotated[str | None, flag("auto, cpu or cuda.")]
Config = Annotated[Path | None, flag("A TOML file of settings.", metavar="FILE")]
Set = Annotated[list[str] | None, flag("Any setting; repeat it.", "--set", metavar="NAME=VALUE")]


def changes(config: Path | None, set_: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The settings that the user gave. A flag overrules --set, which overrules the file."""
    given: dict[str, Any] = {}
    if config:
        try:
            given |= tomllib.loads(config.read_text("utf-8-sig"))
        except ValueError as error:
            raise InvalidInputError(f"{config} is not a TOML file in UTF-8: {error}.") from error
    for setting in set_ or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise InvalidInputError("--set takes NAME=VALUE, as in --set warmup=0.05.")
        given[name.strip()] = _value(value)
    return given | {name: value for name, value in flags.items() if value is not None}


def _value(text: str) -> Any:
    """A TOML value, or a word that needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return text
