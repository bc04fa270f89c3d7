"""The progress of work that comes in stages, as a line on the error stream."""

import sys
import time
from collections.abc import Callable

from trackmine.cli.console import LOG_SECONDS, clock

_REDRAW_SECONDS = 0.2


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
