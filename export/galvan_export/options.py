"""What a user can choose about an export."""

from dataclasses import dataclass, field

from galvan_core.bundle.choices import Method, PoolingMode, Precision, TaskName


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Each option left as None is decided by the model's own files."""

    precision: Precision | None = None
    task: TaskName | None = None
    pooling: PoolingMode | None = None
    max_length: int | None = None
    prompts: dict[str, str] = field(default_factory=dict)
    method: Method | None = None
    calibration: tuple[str, ...] = ()
    """Texts to fit int8 to, instead of the built-in sample."""
