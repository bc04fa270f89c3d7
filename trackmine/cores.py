"""How many threads a command that runs one network may use."""

import os

import psutil


def usable_threads() -> int:
    """OMP_NUM_THREADS where a user or a scheduler set it, and otherwise the cores that this process may run on."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(given):
        return int(given)
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
