"""Every error that the client raises on purpose."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from galvan_client.results import Job


class GalvanError(Exception):
    """The base class. `status`, `code` and `request_id` are set if the server sent them."""

    status: int | None = None
    code: str | None = None
    request_id: str | None = None


class InvalidInputError(GalvanError):
    """The request is wrong, and would be refused again."""


class TooLargeError(InvalidInputError):
    """The input exceeds one of the server's limits."""


class UnauthorizedError(GalvanError):
    """The request has no valid API key."""


class ForbiddenError(GalvanError):
    """The request is not allowed with this API key, or under this host name."""


class NotFoundError(GalvanError):
    """No model, collection, document or job has that name."""


class ConflictError(GalvanError):
    """The request conflicts with what is already stored."""


class OverloadedError(GalvanError):
    """The server was still too busy after the last retry."""


class ServerError(GalvanError):
    """The server, its model or its disk failed, or the reply did not come from Galvan."""


class UnreachableError(GalvanError):
    """No answer came, and nothing was changed."""


class UncertainError(GalvanError):
    """A write was sent and its answer was lost, so it may or may not have been made."""


class JobError(GalvanError):
    """A job that was waited for failed, was cancelled, or did not end in time."""

    job: "Job"


class TruncationWarning(UserWarning):
    """Some inputs were longer than the model's limit, and were truncated."""


BY_STATUS: dict[int, type[GalvanError]] = {
    400: InvalidInputError,
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    429: OverloadedError,
}
