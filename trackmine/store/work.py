"""The records under `work/` through which the driver and the workers meet."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TypeVar

import pyarrow.parquet as pq
from pydantic import TypeAdapter

from trackmine.errors import TrackmineError
from trackmine.files import STAGING_SUFFIX, Location
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.shards import InputProblem, ShardPlan, ShardReport, ShardResult
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.run import Run

REQUESTS_AT_ONCE = 16  # to object storage, where each takes tens of milliseconds
ABANDONED_SECONDS = 3600  # a draft left alone for so long is a killed command's; `name` and `cluster` take no lock

_VERSION_STAMP = b"trackmine.version"
_INPUT_PROBLEMS = TypeAdapter(list[InputProblem])
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


def stamp(uri: str) -> str:
    """Give a text that changes when a file does. Empty if there is no such file."""
    location = Location(uri)
    try:
        return location.filesystem.ukey(location.path) if not location.is_local else _local_stamp(location)
    except OSError:
        return ""


def _local_stamp(location: Location) -> str:
    facts = location.filesystem.info(location.path)
    return f"{facts['size']} {facts['mtime']} {facts['mode']} {facts['uid']}"


@dataclass(frozen=True)
class TableVersion:
    """All that a sequence's tables follow from: its plan, and the shards of it that have a result."""

    plan: ShardPlan
    done: set[str]
    key: str


@dataclass(frozen=True)
class Work:
    """Reads and writes a run's records. Each folder holds one file for a shard or a sequence, named by its id."""

    run: Run

    def __reduce__(self) -> tuple[type, tuple[Run]]:
        """Pickle without the manifest that the run remembers, which grows with the inputs and no worker needs."""
        return Work, (Run(self.run.root),)

    def commit(self, shard_id: str, packed: bytes | None, report: ShardReport) -> None:
        """Record a shard's result, or without one its failure. Doing so twice at once is harmless."""
        record = report.model_copy(update={"stamps": [stamp(problem.uri) for problem in report.problems]})
        if packed is not None:
            self._write("results", shard_id, packed)
        if report.problems:
            self._write("failed", shard_id, record.model_dump_json().encode())
        if packed is not None:
            self._write("done", shard_id, record.model_dump_json().encode())
        if self.is_done(shard_id):  # a result outweighs the failure of another attempt, whichever came first
            (kept,) = self.reports("done", [shard_id])
            if kept.problems:
                self._write("failed", shard_id, kept.model_dump_json().encode())
            else:
                self._file("failed", shard_id).remove()
        self._file("running", shard_id).remove()

    def note_progress(self, shard_id: str, share: float) -> None:
        self._write("running", shard_id, f"{share:.3f}".encode())

    def progress(self) -> dict[str, float]:
        """Read the share that is done of each shard being mined."""
        running = list(self.ids("running"))
        notes = self._each(lambda shard_id: self._read("running", shard_id), running)
        return {shard_id: float(note) for shard_id, note in zip(running, notes, strict=True) if note}

    def ids(self, state: str) -> set[str]:
        """List the shards that are `done`, `failed` or `running`. One with a bad frame is done and failed."""
        return {name for name in (self.run.work / state).names() if not name.startswith(".")}

    def is_done(self, shard_id: str) -> bool:
        return self._file("done", shard_id).exists()

    def reports(self, state: str, shard_ids: Iterable[str]) -> list[ShardReport]:
        return self._each(lambda each: ShardReport.model_validate_json(self._file(state, each).read_bytes()), shard_ids)

    def result(self, shard_id: str) -> ShardResult:
        return ShardResult.unpack(self._file("results", shard_id).read_bytes())

    def reopen(self, shard_ids: set[str]) -> None:
        """Forget what a stopped job left half done, and the failures among these shards that may not recur."""
        done = self.ids("done")
        for shard_id in self.ids("failed") & shard_ids:
            (report,) = self.reports("failed", [shard_id])
            gave_result = shard_id in done and report.size
            if not gave_result or report.stamps != [stamp(problem.uri) for problem in report.problems]:
                self._file("done", shard_id).remove()
                self._file("failed", shard_id).remove()
        for shard_id in self.ids("running"):
            self._file("running", shard_id).remove()
        if self.run.root.is_local:
            for draft in Path(self.run.staging.path).glob(f".*{STAGING_SUFFIX}"):
                with suppress(FileNotFoundError):
                    if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                        draft.unlink()

    def save_plans(self, plans: list[ShardPlan]) -> None:
        def save(plan: ShardPlan) -> None:
            if self._read("plans", plan.sequence.fingerprint) != (content := plan.model_dump_json().encode()):
                self._write("plans", plan.sequence.fingerprint, content)

        self._each(save, plans)

    def plan(self, sequence: Sequence) -> ShardPlan | None:
        content = self._read("plans", sequence.fingerprint)
        return ShardPlan.model_validate_json(content) if content else None

    def assigned_plan(self, fingerprint: str) -> ShardPlan:
        """Read, on a worker, a plan that the driver has saved."""
        if not (content := self._read("plans", fingerprint)):
            raise TrackmineError(f"a worker cannot see {self.run.root}; put the run on storage that all machines reach")
        return ShardPlan.model_validate_json(content)

    def plans(self) -> list[ShardPlan]:
        return [plan for plan in self._each(self.plan, self.run.manifest.sequences) if plan]

    def waiting_plans(self) -> list[ShardPlan]:
        """Read the plans of changed recordings, which enter the manifest only once they are mined."""
        waiting = self.ids("plans") - {sequence.fingerprint for sequence in self.run.manifest.sequences}
        contents = self._each(lambda fingerprint: self._read("plans", fingerprint), sorted(waiting))
        return [ShardPlan.model_validate_json(content) for content in contents if content]

    def table_version(self, sequence: Sequence) -> TableVersion | None:
        """Give the version that a sequence's tables should have. None if it has nothing to publish, or has left."""
        if not (plan := self.plan(sequence)):
            return None
        shards = [span.digest for span in plan.spans]
        done = set(compress(shards, self._each(self.is_done, shards)))
        return TableVersion(plan, done, key) if (key := plan.publication_key(done, self.ids("failed"))) else None

    def unpublished(self) -> list[Sequence]:
        """List the sequences whose tables are missing or behind."""
        done, failed = self.ids("done"), self.ids("failed")

        def is_behind(plan: ShardPlan) -> bool:
            if not (key := plan.publication_key(done, failed)):
                return False
            fingerprint, wanted = plan.sequence.fingerprint, key.encode()
            if self._read("published", fingerprint) != wanted:
                return True
            # A stale job may have replaced files after the mark was made. Those without a stamp are not publishing's.
            stamps = (self.run.stamps(table, fingerprint) for table in MINED_TABLES)
            return any(each is None or each.get(_VERSION_STAMP, wanted) != wanted for each in stamps)

        plans = self.plans()
        return [plan.sequence for plan in compress(plans, self._each(is_behind, plans))]

    def table_writer(self, version: TableVersion, table: str) -> AbstractContextManager[pq.ParquetWriter]:
        """Write a sequence's file of a table, stamped with the version that it holds."""
        return self.run.table_writer(table, version.plan.sequence.fingerprint, {_VERSION_STAMP: version.key.encode()})

    def mark_published(self, sequence: Sequence, key: str) -> None:
        self._write("published", sequence.fingerprint, key.encode())

    def has_only_moved(self, sequence: Sequence, published_uri: str | None) -> bool:
        """Tell whether a sequence's tables follow from the shards that it has now, at the place where it then lay."""
        if not (version := self.table_version(sequence)):
            return False
        plan = version.plan.model_copy(update={"sequence": sequence.model_copy(update={"uri": published_uri})})
        stamp = (self.run.stamps("tracks", sequence.fingerprint) or {}).get(_VERSION_STAMP)
        published = self._read("published", sequence.fingerprint) or stamp or b""
        return plan.publication_key(version.done, self.ids("failed")) == published.decode()

    def unpublish(self, fingerprint: str, tables: Iterable[str] = ("tracks",)) -> None:
        """Take a sequence out of tables. Its shard results stay, so publishing it again needs no mining."""
        self._file("published", fingerprint).remove()
        for table in tables:
            (self.run.root / table / f"{fingerprint}.parquet").remove()

    def retire(self, fingerprint: str) -> None:
        """Remove a sequence's tables and its plan, without which no job that is still running brings it back."""
        self._file("plans", fingerprint).remove()
        self.unpublish(fingerprint, reversed(MINED_TABLES))

    def remove_unplanned_shards(self) -> None:
        """Delete the results, reports and logs of the shards that no sequence has any more."""
        planned = {span.digest for plan in self.plans() + self.waiting_plans() for span in plan.spans}
        for folder in ("done", "failed", "running", "results"):
            for shard_id in self.ids(folder) - planned:
                self._file(folder, shard_id).remove()
                self._file("logs", f"{shard_id}.log").remove()

    def input_problems(self) -> list[InputProblem]:
        """List the files that could not even be planned, and have not changed since."""
        file = self.run.work / "problems.json"
        recorded = _INPUT_PROBLEMS.validate_json(file.read_bytes()) if file.exists() else []
        return [each for each in recorded if each.stamp == stamp(each.problem.uri)]

    def save_input_problems(self, inputs: list[str], problems: list[Problem]) -> None:
        """Record unusable files, in place of what was recorded for the same inputs."""
        kept = [each for each in self.input_problems() if not set(each.inputs) <= set(inputs)]
        fresh = [InputProblem(problem=problem, stamp=stamp(problem.uri), inputs=inputs) for problem in problems]
        (self.run.work / "problems.json").write_bytes(_INPUT_PROBLEMS.dump_json(kept + fresh), self.run.staging)

    def _file(self, folder: str, name: str) -> Location:
        return self.run.work / folder / name

    def _each(self, request: Callable[[_Item], _Answer], items: Iterable[_Item]) -> list[_Answer]:
        if self.run.root.is_local:
            return list(map(request, items))
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            return list(threads.map(request, items))

    def _read(self, folder: str, name: str) -> bytes | None:
        try:
            return self._file(folder, name).read_bytes()
        except FileNotFoundError:
            return None

    def _write(self, folder: str, name: str, content: bytes) -> None:
        self._file(folder, name).write_bytes(content, self.run.staging)
