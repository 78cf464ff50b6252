"""The server's settings and stated limits."""

from dataclasses import dataclass

MAX_INPUTS = 2048
MAX_CHARACTERS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    max_body_bytes: int = 32 * 2**20
    max_requests: int = 512
    """Requests in progress at once. Each has a thread, which sleeps while the workers compute."""
