"""Progress, notes and summaries on a terminal or in a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from trackmine.schemas.recordings import Problem

LOG_SECONDS = 10.0  # between lines of progress, where there is no terminal to redraw
MAX_NAMED_PROBLEMS = 20
_REDRAW_SECONDS = 0.2


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class ProgressDisplay:
    """Shows the progress of one stage after another: as a bar on a terminal, and as lines in a log.

    with ProgressDisplay() as show:
        show("Training", done, total)
        mine(..., progress=partial(show, "Mining", unit="frames"))
    """

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bar: Progress | None = None
        self._stage, self._finished = "", False
        self._started = self._first = self._shown = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_bar()

    def __call__(self, stage: str, done: float, total: int, unit: str = "") -> None:
        """Report `done` of `total`. With a `unit`, the rate is shown too."""
        now, finished = time.monotonic(), done >= total
        if stage != self._stage or (self._finished and not finished):
            self._stop_bar()
            self._stage, self._started, self._first = stage, now, done
        elif self._finished or (not finished and now - self._shown < self._interval):
            return
        self._shown, self._finished = now, finished
        text = f"{done:,.0f} of {total:,} {unit}".rstrip()
        if done > self._first and now > self._started:
            rate = (done - self._first) / (now - self._started)
            text += f", {rate:.1f} {unit}/s" if unit else ""
            text += f", {clock(max(total - done, 0) / rate)} left" if unit or not finished else ""
        if self._console.is_terminal:
            self._draw(done, total, text)
        else:
            print(f"{stage}: {text}", file=sys.stderr, flush=True)

    @property
    def _interval(self) -> float:
        return _REDRAW_SECONDS if self._console.is_terminal else LOG_SECONDS

    def _draw(self, done: float, total: int, text: str) -> None:
        if self._bar is None:
            title, details = (TextColumn(f"{{task.{part}}}", markup=False) for part in ("description", "fields[text]"))
            self._bar = Progress(
                title, BarColumn(), details, console=self._console, auto_refresh=False, redirect_stdout=False
            )
            self._bar.add_task(self._stage, text=text)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, text=text, refresh=True)
        if self._finished:
            self._stop_bar()

    def _stop_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def print_problems(problems: list[Problem], limit: int | None = MAX_NAMED_PROBLEMS) -> None:
    print("\nThese could not be mined. The same command tries again, and mines only what they affected:")
    for problem in problems[:limit]:
        print(f"  {problem.uri}: {problem.cause}")
    if limit and len(problems) > limit:
        print(f"  and {len(problems) - limit:,} more, which `trackmine status` lists")
