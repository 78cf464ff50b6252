"""How an engine uses the machine."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    device: str = "auto"
    """One of cpu, cuda and cuda:N; or auto, for a GPU if one works."""
    workers: int | None = None
    """Threads that run batches. By default one for each usable core, or one for a GPU."""
    batch_tokens: int | None = None
    """Tokens packed into a batch: 256 on a CPU, 8,192 on a GPU. A longer input runs alone."""
    queue_tokens: int = 131_072
    """Once this many tokens wait, new requests are refused. Small requests are counted apart."""
