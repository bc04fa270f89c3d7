"""`trackmine autolabel` as a child process, whose progress the page shows."""

import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any

import psutil

from trackmine.store.run import Run

_LINES = 12
_GRACE = 10  # seconds that it has to stop by itself
_PROGRESS = re.compile(r"(?P<stage>[^:]+): (?P<done>[\d,]+) of (?P<total>[\d,]+)")


class AutolabelProcess:
    """It trains a detector first if it has to. Stopped at any point, it resumes when it is started again."""

    def __init__(self, run: Run, model: str | None) -> None:
        self._words = ["trackmine", "autolabel", run.root.uri, *([f"--model={model}"] if model else [])]
        self._lines: deque[str] = deque(maxlen=_LINES)
        self._progress: dict[str, Any] = {}
        self._stopped = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", *self._words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive()

    def status(self) -> dict[str, Any]:
        """Give its state, its latest stage and count, and the last lines that it printed."""
        ended = "done" if self._process.returncode == 0 else "stopped" if self._stopped else "failed"
        state = "running" if self.is_running else ended
        return {"state": state, "command": shlex.join(self._words), "lines": list(self._lines)} | self._progress

    def stop(self) -> None:
        """Interrupt it as Ctrl-C would, and end whatever of it is left after that."""
        if self._process.poll() is not None:
            return
        self._stopped = True
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._process.pid)
            family = [process, *process.children(recursive=True)]
            process.send_signal(signal.SIGINT)
            self._reader.join(_GRACE)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()

    def _read(self) -> None:
        with self._process as process:
            for line in filter(None, map(str.rstrip, process.stdout or ())):
                if match := _PROGRESS.match(line):
                    if self._lines and self._lines[-1].startswith(f"{match['stage']}: "):
                        self._lines.pop()
                    counts = {name: int(match[name].replace(",", "")) for name in ("done", "total")}
                    self._progress = {"stage": match["stage"]} | counts
                self._lines.append(line)
