"""How an engine uses the machine."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    workers: int | None = None
    """Threads that run batches. By default, one for each usable core."""
    batch_tokens: int = 256
    """Tokens packed into one batch. A longer input is a batch by itself."""
    queue_tokens: int = 131_072
    """Once this many tokens wait, new requests are refused. Small requests are counted apart."""
