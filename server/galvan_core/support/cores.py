"""Counts the cores that this process may use, which in a container can be fewer than the host's."""

import math
import os
from pathlib import Path


def usable_cores(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    for group in _control_groups(membership):
        # Version 2 keeps the quota and the period in one file, and version 1 in two.
        limit = _words(cgroup_root / group / "cpu.max") or [
            *_words(cgroup_root / "cpu" / group / "cpu.cfs_quota_us"),
            *_words(cgroup_root / "cpu" / group / "cpu.cfs_period_us"),
        ]
        if len(limit) == 2 and limit[0].isdigit():
            quota, period = map(int, limit)
            cores = min(cores, math.ceil(quota / period))
    return cores


def _control_groups(membership: Path) -> set[Path]:
    """Return the process's control groups and their ancestors, any of which may set a quota."""
    groups = {Path()}
    for line in _words(membership):
        group = Path(line.split(":", 2)[-1].lstrip("/"))
        groups |= {group, *group.parents}
    return groups


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
