"""Every error that Galvan raises on purpose. The API and the commands each translate them once."""

from galvan_export.errors import GalvanError, InvalidInputError, ModelError

__all__ = [
    "AbandonedError",
    "ConflictError",
    "ForbiddenError",
    "GalvanError",
    "InferenceError",
    "InvalidInputError",
    "ModelError",
    "NotFoundError",
    "OverloadedError",
    "StorageError",
    "TooLargeError",
    "TooLongError",
    "UnauthorizedError",
    "UnavailableError",
    "UnknownModelError",
]


class TooLargeError(InvalidInputError):
    """The input is past a stated limit."""


class TooLongError(InvalidInputError):
    """A text is longer than the model reads, and may not be cut."""


class UnauthorizedError(GalvanError):
    """The request has no valid API key."""


class ForbiddenError(GalvanError):
    """The request's key, or the site that it came from, may not do this."""


class NotFoundError(GalvanError):
    """No model, collection or document has that name."""


class UnknownModelError(NotFoundError):
    """No served model has that name, or is of that kind."""


class ConflictError(GalvanError):
    """What is stored, or another process, stands in the way."""


class OverloadedError(GalvanError):
    """The queue is full. The same request can succeed later."""


class UnavailableError(GalvanError):
    """The engine or the collection has been closed."""


class AbandonedError(GalvanError):
    """The caller left, so its work was dropped."""


class InferenceError(GalvanError):
    """The model failed on an input, or gave numbers that are not finite."""


class StorageError(GalvanError):
    """The disk refused a read or a write. A refused write stored nothing."""
