"""Counts the cores that this process may really use, which in a container is not the host's."""

import math
import os
from pathlib import Path


def usable_cores(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = affinity or 1
    for group in _groups(own):
        # Version 2 keeps quota and period in one file, version 1 in two.
        limit = _words(cgroups / group / "cpu.max") or [
            *_words(cgroups / "cpu" / group / "cpu.cfs_quota_us"),
            *_words(cgroups / "cpu" / group / "cpu.cfs_period_us"),
        ]
        if len(limit) == 2 and limit[0].isdigit():
            cores = min(cores, math.ceil(int(limit[0]) / int(limit[1])))
    return cores


def _groups(own: Path) -> set[Path]:
    """The process's control groups and their ancestors, any of which may set a quota."""
    paths = [Path(line.split(":", 2)[-1].lstrip("/")) for line in _words(own)]
    return {Path(), *paths, *(parent for path in paths for parent in path.parents)}


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
