"""The cores and memory that this process may use, within the limits of its container or its scheduler's job."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Count the cores that this process may run on, up to its CPU quota."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        match _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)


def usable_threads() -> int:
    """Count the threads for a command that runs one network: OMP_NUM_THREADS if it is set, or else the cores."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdigit() and int(given) else usable_cores()


def usable_memory() -> int:
    """Count the bytes that can still be allocated. Cached files count as free, since the kernel gives them up."""
    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        match _words(group / "memory.max") or _words(group / "memory.limit_in_bytes"):
            case [limit] if limit.isdigit():
                words = _words(group / "memory.stat")
                used = dict(zip(words[::2], words[1::2], strict=True))
                free.append(int(limit) - int(used.get("anon") or used.get("total_rss") or 0))
    return max(0, min(free))


def _control_groups(controller: str) -> Iterator[Path]:
    """List this process's cgroup, of version 1 or 2, and those above it, whose limits also hold."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                yield from (_GROUPS / (controllers and controller) / group for group in (own, *own.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8").split()
    except OSError:
        return []
