"""How far a run has come, what went wrong, and what the rest will cost."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import duckdb

from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.cluster_jobs import ClusterJob, latest_jobs
from trackmine.store.mining_store import MiningStore
from trackmine.store.remining import UnplacedEdit, unplaced_edits
from trackmine.store.run import Run, select

MAX_TIMED_SHARDS = 500  # stage times and counts are scaled up from so many


@dataclass(frozen=True)
class MiningStatistics:
    """Those of the paper's Table 1."""

    sequences: int
    frames: int
    hours: float
    proposals: int
    tracks: int
    known_tracks: int
    unknown_tracks: int
    observations: int

    def rows(self) -> list[tuple[str, str]]:
        """Give labels and values, for showing."""
        seconds = round(self.hours * 3600)
        return [
            ("sequences", f"{self.sequences:,}"),
            ("frames", f"{self.frames:,}"),
            ("duration", f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"),
            ("proposals", f"{self.proposals:,}"),
            ("tracks", f"{self.tracks:,}"),
            ("known tracks", f"{self.known_tracks:,}"),
            ("unknown tracks", f"{self.unknown_tracks:,}"),
            ("boxes a frame", f"{self.observations / max(1, self.frames):.1f}"),
        ]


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
    missing: list[Sequence]
    """Recordings that were no longer at their paths when `mine` last looked."""
    outdated: list[str]
    """Recordings whose tables are missing or behind their mined shards, as when a job died while it wrote them."""
    unplaced: list[UnplacedEdit]
    """Edited tracks whose objects have had no track since their sequence was mined again."""
    logs: list[str]
    """What the workers printed on the shards that failed."""
    jobs: list[ClusterJob]
    """The last that were submitted to a service."""
    empty: list[str]
    """The recordings that were mined to their end, and gave no track."""
    dropped: dict[str, int]
    """How much each rule left out, by a description of that. In a long run it is scaled up from a sample of shards."""
    masked: dict[str, float]
    """The share of all pixels that was not mined, by the reason."""

    @property
    def seconds_left(self) -> float | None:
        """Project the time that one worker would take."""
        return sum(self.stage_seconds.values()) * self.frames_left / self.frames_mined if self.frames_mined else None

    @property
    def size_left(self) -> float | None:
        return self.size * self.frames_left / self.frames_mined if self.frames_mined else None


def run_status(run: Run) -> Status:
    work = MiningStore(run)
    plans = work.plans() + work.waiting_plans()
    frames = {span.digest: span.expected_frames for plan in plans for span in plan.spans}
    done, failed = work.ids("done") & frames.keys(), work.ids("failed") & frames.keys()
    timed = sorted(done)[:MAX_TIMED_SHARDS]  # ids are digests, so these are a fair sample
    reports, mined = work.reports("done", timed), sum(frames[each] for each in done)
    scale = mined / max(1, sum(frames[each] for each in timed))
    logs = run.work / "logs"
    tables = sum(run.root.filesystem.du((run.root / table).path) for table in MINED_TABLES)
    with run.connect() as connection:
        statistics = mining_statistics(connection)
        bare = connection.sql("SELECT sequence FROM sequences ANTI JOIN tracks USING (sequence) ORDER BY 1").fetchall()
    finished = {plan.sequence.name for plan in plans if all(span.digest in done for span in plan.spans)}
    return Status(
        shards_done=len(done - failed),
        shards_failed=len(failed),
        shards_left=len(frames.keys() - done - failed),
        problems=list(dict.fromkeys([each.problem for each in work.input_problems()] + work.problems(failed))),
        statistics=statistics,
        frames_mined=mined,
        frames_left=sum(frames.values()) - mined,
        stage_seconds=_summed((each.seconds for each in reports), scale),
        size=tables + round(scale * sum(report.size for report in reports)),
        missing=[sequence for sequence in run.manifest.sequences if sequence.missing],
        outdated=[sequence.name for sequence in work.unpublished()],
        unplaced=unplaced_edits(run),
        empty=[name for (name,) in bare if name in finished],
        dropped={why: round(count) for why, count in _summed((each.dropped for each in reports), scale).items()},
        masked=_summed((each.masked for each in reports), 1 / max(1, sum(each.frames for each in reports))),
        jobs=latest_jobs(run.work),
        logs=[(logs / name).uri for name in logs.names() if name.removesuffix(".log") in failed],
    )


def _summed(tallies: Iterable[Mapping[str, float]], scale: float) -> dict[str, float]:
    """Add up and scale the shards' figures, and put the greatest first."""
    totals: Counter[str] = Counter()
    for each in tallies:
        totals.update(each)
    return {key: scale * total for key, total in totals.most_common() if total}


def mining_statistics(connection: duckdb.DuckDBPyConnection) -> MiningStatistics:
    answer = select(
        connection,
        """
        FROM (
            SELECT count(*) AS sequences, coalesce(sum(frame_count), 0)::BIGINT AS frames,
                coalesce(sum(duration), 0) / 3600 AS hours
            FROM sequences
        ), (SELECT coalesce(sum(proposals), 0)::BIGINT AS proposals FROM keyframes), (
            SELECT count(*) AS tracks, count(label) AS known_tracks, count(*) - count(label) AS unknown_tracks,
                coalesce(sum(frame_count), 0)::BIGINT AS observations
            FROM tracks
        )
        """,
    )
    return MiningStatistics(**answer.read_all().to_pylist()[0])
