"""Progress, notes and summaries on a terminal or in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from trackmine.schemas.recordings import Problem

LOG_SECONDS = 10.0  # between lines of progress, where there is no terminal to redraw
MAX_NAMED_PROBLEMS = 20
_REDRAW_SECONDS = 0.2


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def mining_progress() -> Iterator[Callable[[float, int], None]]:
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("Mining"), BarColumn(), TextColumn("{task.description}"), console=console, auto_refresh=False
    )
    task = bar.add_task("")
    started = logged = 0.0

    def show(done: float, total: int) -> None:
        nonlocal started, logged
        now = time.monotonic()
        started = started or now
        text = f"{done:,.0f} of {total:,} frames"
        if done:
            rate = done / (now - started)
            text += f", {rate:.1f} frames/s, {clock((total - done) / rate)} left"
        if console.is_terminal:
            bar.start()
            bar.update(task, completed=done, total=total, description=text, refresh=True)
        elif now - logged > LOG_SECONDS or (done >= total and logged < float("inf")):
            logged = now if done < total else float("inf")
            print(f"Mining: {text}", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()


def print_problems(problems: list[Problem], limit: int | None = MAX_NAMED_PROBLEMS) -> None:
    print("\nThese could not be mined. Once they are mended, the same command mines only what they affected:")
    for problem in problems[:limit]:
        print(f"  {problem.uri}: {problem.cause}")
    if limit and len(problems) > limit:
        print(f"  and {len(problems) - limit:,} more, which `trackmine status` lists")


def stage_progress() -> Callable[[str, float, int], None]:
    """A function of a stage's name, how much of it is done, and its total."""
    current, started, first, shown = "", 0.0, 0.0, 0.0
    terminal = sys.stderr.isatty()

    def show(stage: str, done: float, total: int) -> None:
        nonlocal current, started, first, shown
        now = time.monotonic()
        if stage != current:
            current, started, first, shown = stage, now, done, 0.0
        if done < total and now - shown < (_REDRAW_SECONDS if terminal else LOG_SECONDS):
            return
        shown, text = now, f"{stage}: {done:,.0f} of {total:,}"
        if first < done < total:
            text += f", {clock((total - done) * (now - started) / (done - first))} left"
        redrawn = terminal and done < total
        print(f"\r\x1b[K{text}" if terminal else text, end="" if redrawn else "\n", file=sys.stderr, flush=True)

    return show
