"""The server's settings and stated limits."""

from dataclasses import dataclass, field

MAX_INPUTS = 2048
MAX_CHARACTERS = 1_000_000
MAX_TOKEN_IDS = 131_072
MAX_NESTING = 32
MAX_TOKENS = MAX_INPUTS * 512
MAX_TOKEN_VECTORS = 16_384


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    read_keys: tuple[str, ...] = field(default=(), repr=False)
    """Keys that can do everything but change collections."""
    allowed_hosts: tuple[str, ...] = ()
    """With no key, the host names besides localhost under which collections answer."""
    cors_origins: tuple[str, ...] = ()
    max_body_bytes: int = 32 * 2**20
    max_upload_bytes: int = 2048 * 2**20
    max_requests: int = 512
    """Requests in progress at once. Each has a thread, which sleeps while the workers compute."""
    token_ids: bool = True
    """Whether to load OpenAI's vocabulary, so that its token ids can be read."""

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys)
