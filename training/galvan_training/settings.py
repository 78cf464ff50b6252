"""Settings are a recipe's defaults with the user's changes on top, checked once."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from galvan_core.support.errors import InvalidInputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=BaseModel)


def resolve(kind: type[S], defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> S:
    changes = {name.replace("-", "_").lower(): value for name, value in changes.items()}
    for name in changes.keys() - kind.model_fields.keys():
        close = get_close_matches(name, list(kind.model_fields), n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(kind.model_fields)}."
        raise InvalidInputError(f"There is no setting {name!r} here. {hint}")
    try:
        return kind.model_validate({**defaults, **changes})
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            reason = f"The setting {first['loc'][0]} cannot be {first['input']!r}: {reason}"
        raise InvalidInputError(f"{reason}.") from None
