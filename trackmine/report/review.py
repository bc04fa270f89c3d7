"""`review` as a whole: its parts on one open run, and its checks of a detector."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from pydantic import NonNegativeInt

from trackmine.errors import TrackmineError
from trackmine.report.audit import Audit, AuditedBox, confirm_frame, latest_audit, score_audit, start_audit
from trackmine.report.autolabel_job import AutolabelProcess
from trackmine.report.catalogue import Json
from trackmine.report.editing import Editing, ModelProcess
from trackmine.report.live_run import LiveRun
from trackmine.report.server import Handlers, listen, serve
from trackmine.report.session import Session
from trackmine.schemas.settings.report import ReviewSettings
from trackmine.store.run import Run


@contextmanager
def serve_review(run: Run, settings: ReviewSettings) -> Iterator[str]:
    """Serve the run while the block runs, and give the address."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.port))
        live = LiveRun(run, stack.enter_context(run.connect(pinned=True)))
        stack.callback(live.close)
        models = stack.enter_context(closing(ModelProcess()))
        session = Session(live, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        checking = stack.enter_context(closing(Checking(live, models)))

        def changes(since: int) -> Json:
            """Give the groups if the run has changed since a revision, and the progress of slow work."""
            with live.lock:
                progress = {"job": checking.job and checking.job.status(), "search": session.search_progress}
                live.poll()
                pages = None if since == live.revision else live.pages()
                return {"revision": live.revision, "pages": pages, "progress": progress}

        parts = session, Editing(live, models), checking
        handlers = {name: handler for part in parts for name, handler in part.handlers().items()}
        url = stack.enter_context(serve(listener, handlers | {"GET /api/changes": changes}, settings.all_users))
        with closing(session):
            yield url


class Checking:
    """Starts autolabelling, and keeps the frames that the user confirms."""

    def __init__(self, live: LiveRun, models: ModelProcess) -> None:
        self._live, self._models = live, models
        self.job: AutolabelProcess | None = None

    def handlers(self) -> Handlers:
        return {
            "POST /api/autolabel": self.autolabel,
            "POST /api/stop": self.close,
            "GET /api/audit": lambda: self._describe(latest_audit(self._live.run)),
            "POST /api/audit": self.sample,
            "POST /api/confirm": self.confirm,
            "POST /api/score": self.score,
        }

    def autolabel(self, model: str | None = None) -> None:
        with self._live.lock:
            if self.job and self.job.is_running:
                raise TrackmineError("Autolabelling is under way already.")
            self.job = AutolabelProcess(self._live.run, model)

    def close(self) -> None:
        if self.job:
            self.job.stop()

    def sample(self, classes: list[str]) -> Json | None:
        with self._live.lock:
            self._live.catch_up()
            return self._describe(start_audit(self._live.run, self._live.connection, classes))

    def confirm(self, audit: str, index: NonNegativeInt, boxes: list[AuditedBox]) -> Json | None:
        with self._live.lock:
            return self._describe(confirm_frame(self._live.run, audit, index, boxes))

    def score(self, model: str) -> list[Json]:
        if not model:
            raise TrackmineError("Give a model's folder, or oracle.")
        return [asdict(score) for score in self._models.call(score_audit, self._live.run, model)]

    def _describe(self, audit: Audit | None) -> Json | None:
        if audit is None:
            return None
        frames = [{"sequence": f.sequence, "frame": f.frame, "confirmed": f.truth is not None} for f in audit.frames]
        scores = score_audit(self._live.run) if any(frame["confirmed"] for frame in frames) else []
        with self._live.lock:
            [(model,)] = self._live.connection.sql("SELECT mode(model) FROM findings").fetchall()
        return audit.model_dump(include={"id", "classes"}) | {
            "frames": frames,
            "scores": [asdict(score) for score in scores],
            "model": model,
        }
