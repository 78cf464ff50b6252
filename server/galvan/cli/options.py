"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CollectionName = Annotated[str, Argument(metavar="COLLECTION", help="The collection's name.")]
Data = Annotated[
    Path, Option(envvar="GALVAN_DATA", metavar="DIR", help="The folder that holds the collections.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
