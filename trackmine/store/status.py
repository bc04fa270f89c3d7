"""How far a run has come, what went wrong, and what the rest will cost."""

from collections import Counter
from dataclasses import dataclass

from trackmine.schemas.recordings import Problem
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.run import Run
from trackmine.store.statistics import MiningStatistics, mining_statistics
from trackmine.store.work import Work

MAX_TIMED_SHARDS = 500  # stage times are scaled up from so many


@dataclass(frozen=True)
class Status:
    shards_done: int
    shards_failed: int
    """Those that could not be mined, or that hold a bad frame."""
    shards_left: int
    problems: list[Problem]
    statistics: MiningStatistics
    frames_mined: int
    frames_left: int
    stage_seconds: dict[str, float]
    """Summed over the workers."""
    size: int
    """Bytes of tables and shard results."""

    @property
    def seconds_left(self) -> float | None:
        """Projected, for one worker."""
        return sum(self.stage_seconds.values()) * self.frames_left / self.frames_mined if self.frames_mined else None

    @property
    def size_left(self) -> float | None:
        return self.size * self.frames_left / self.frames_mined if self.frames_mined else None


def run_status(run: Run) -> Status:
    work = Work(run)
    frames = {span.digest: span.expected_frames for plan in work.plans() for span in plan.spans}
    done, failed = work.ids("done") & frames.keys(), work.ids("failed") & frames.keys()
    timed = sorted(done)[:MAX_TIMED_SHARDS]  # ids are digests, so these are a fair sample
    reports, mined = work.reports("done", timed), sum(frames[each] for each in done)
    scale = mined / max(1, sum(frames[each] for each in timed))
    seconds: Counter[str] = Counter()
    for report in reports:
        seconds.update(report.seconds)
    tables = sum(run.root.filesystem.du((run.root / table).path) for table in MINED_TABLES)
    return Status(
        shards_done=len(done - failed),
        shards_failed=len(failed),
        shards_left=len(frames.keys() - done - failed),
        problems=list(dict.fromkeys([each.problem for each in work.input_problems()] + shard_problems(work, failed))),
        statistics=mining_statistics(run),
        frames_mined=mined,
        frames_left=sum(frames.values()) - mined,
        stage_seconds={stage: scale * spent for stage, spent in seconds.most_common()},
        size=tables + round(scale * sum(report.size for report in reports)),
    )


def shard_problems(work: Work, failed: set[str]) -> list[Problem]:
    problems = {problem for report in work.reports("failed", failed) for problem in report.problems}
    return sorted(problems, key=lambda problem: (problem.uri, problem.cause))
