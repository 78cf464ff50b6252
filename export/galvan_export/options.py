"""What a user can choose about an export."""

from dataclasses import dataclass, field
from pathlib import Path

from galvan_export.bundle import PoolingMode, Precision, Task


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Each option left as None is decided by the model's own files."""

    precision: Precision | None = None
    task: Task | None = None
    pooling: PoolingMode | None = None
    max_length: int | None = None
    prompts: dict[str, str] = field(default_factory=dict)
    calibration: Path | None = None
