"""The public import path of Galvan's errors."""

from galvan_core.support.errors import (
    AbandonedError,
    ConflictError,
    ForbiddenError,
    GalvanError,
    InferenceError,
    InvalidInputError,
    ModelError,
    NotFoundError,
    OverloadedError,
    StorageError,
    TooLargeError,
    TooLongError,
    UnauthorizedError,
    UnavailableError,
    UnknownModelError,
)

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
