"""Runs a command in a fresh process, and takes its time and the peak memory of all its processes."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def measure(command: Sequence[str | Path], cores: int | None = None, checkout: Path | None = None) -> Cost:
    """`cores` confines it to so many of this process's own. `checkout` is another version of trackmine to import."""
    confine = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    started, peak = time.perf_counter(), 0
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, env=environment, preexec_fn=confine or None
    )
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.2):
                raise SystemExit(f"failed: {command}")
            return Cost(time.perf_counter() - started, peak / 1e9)


def mine(
    inputs: Sequence[Path], out: Path, *options: str, cores: int | None = None, checkout: Path | None = None
) -> Cost:
    return measure([sys.executable, "-P", "-m", "trackmine", "mine", *inputs, "--out", out, *options], cores, checkout)
