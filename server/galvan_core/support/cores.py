"""The cores and memory that this process may use, which can be less than the host has."""

import math
import os
import sys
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


def usable_memory(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Return the lowest limit on this process's memory, in bytes."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            limits.append(limit)
    for group in _control_groups(membership):
        version_2 = _words(cgroup_root / group / "memory.max")
        version_1 = _words(cgroup_root / "memory" / group / "memory.limit_in_bytes")
        limits += [int(word) for word in version_2 + version_1 if word.isdigit()]
    return min(limits)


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
