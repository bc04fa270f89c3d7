"""The records under `work/` through which the driver and the workers meet."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from trackmine.files import Location
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.shards import InputProblem, Plan, ShardReport, ShardResult
from trackmine.store.run import Run

_INPUT_PROBLEMS = TypeAdapter(list[InputProblem])


def stamp(uri: str) -> str:
    """Changes when a file does. Empty if there is no such file."""
    location = Location(uri)
    try:
        return location.filesystem.ukey(location.path) if not location.is_local else _local_stamp(location)
    except OSError:
        return ""


def _local_stamp(location: Location) -> str:
    facts = location.filesystem.info(location.path)
    return f"{facts['size']} {facts['mtime']} {facts['mode']} {facts['uid']}"


@dataclass(frozen=True)
class Work:
    """Each folder holds one file for a shard or a sequence, named by its id."""

    run: Run

    def commit(self, shard_id: str, packed: bytes | None, report: ShardReport) -> None:
        """Record a shard's result, or without one its failure. Doing so twice at once is harmless."""
        record = report.model_copy(update={"stamps": [stamp(problem.uri) for problem in report.problems]})
        if packed is not None:
            self._write("results", shard_id, packed)
        if report.problems:
            self._write("failed", shard_id, record.model_dump_json().encode())
        if packed is not None:
            self._write("done", shard_id, record.model_dump_json().encode())
        self._file("running", shard_id).remove()

    def note_progress(self, shard_id: str, share: float) -> None:
        self._write("running", shard_id, f"{share:.3f}".encode())

    def progress(self) -> dict[str, float]:
        """The share that is done of each shard being mined."""
        shares = {}
        for shard_id in self.ids("running"):
            with suppress(FileNotFoundError):
                shares[shard_id] = float(self._file("running", shard_id).read_bytes())
        return shares

    def ids(self, state: str) -> set[str]:
        """Shards that are `done`, `failed` or `running`. One with a bad frame among good ones is done and failed."""
        return {name for name in (self.run.work / state).names() if not name.startswith(".")}

    def is_done(self, shard_id: str) -> bool:
        return self._file("done", shard_id).exists()

    def reports(self, state: str, shard_ids: Iterable[str]) -> list[ShardReport]:
        return [ShardReport.model_validate_json(self._file(state, each).read_bytes()) for each in shard_ids]

    def result(self, shard_id: str) -> ShardResult:
        return ShardResult.unpack(self._file("results", shard_id).read_bytes())

    def reopen(self, shard_ids: set[str]) -> None:
        """Forget what a stopped job left half done, and the failures among these shards that may not recur."""
        done = self.ids("done")
        for shard_id in self.ids("failed") & shard_ids:
            (report,) = self.reports("failed", [shard_id])
            if shard_id not in done or report.stamps != [stamp(problem.uri) for problem in report.problems]:
                self._file("done", shard_id).remove()
                self._file("failed", shard_id).remove()
        for shard_id in self.ids("running"):
            self._file("running", shard_id).remove()

    def save_plan(self, plan: Plan) -> None:
        content, file = plan.model_dump_json().encode(), self._file("plans", plan.sequence.fingerprint)
        if not file.exists() or file.read_bytes() != content:
            file.write_bytes(content, self.run.staging)

    def plan(self, sequence: Sequence) -> Plan | None:
        file = self._file("plans", sequence.fingerprint)
        return Plan.model_validate_json(file.read_bytes()) if file.exists() else None

    def plans(self) -> list[Plan]:
        return [plan for sequence in self.run.manifest.sequences if (plan := self.plan(sequence))]

    def published_as(self, sequence: Sequence) -> str | None:
        """The key that was marked when the sequence's tables were last finished."""
        file = self._file("published", sequence.fingerprint)
        return file.read_bytes().decode() if file.exists() else None

    def mark_published(self, sequence: Sequence, key: str) -> None:
        self._write("published", sequence.fingerprint, key.encode())

    def unpublish(self, sequence: Sequence, tables: Iterable[str] = ("tracks",)) -> None:
        """Take a sequence out of tables. Its shard results stay, so publishing it again needs no mining."""
        self._file("published", sequence.fingerprint).remove()
        for table in tables:
            (self.run.root / table / f"{sequence.fingerprint}.parquet").remove()

    def input_problems(self) -> list[InputProblem]:
        """Files that could not even be planned, and have not changed since."""
        file = self.run.work / "problems.json"
        recorded = _INPUT_PROBLEMS.validate_json(file.read_bytes()) if file.exists() else []
        return [each for each in recorded if each.stamp == stamp(each.problem.uri)]

    def save_input_problems(self, inputs: list[str], problems: list[Problem]) -> None:
        """These replace what was recorded for the same inputs."""
        kept = [each for each in self.input_problems() if not set(each.inputs) <= set(inputs)]
        fresh = [InputProblem(problem=problem, stamp=stamp(problem.uri), inputs=inputs) for problem in problems]
        (self.run.work / "problems.json").write_bytes(_INPUT_PROBLEMS.dump_json(kept + fresh), self.run.staging)

    def _file(self, folder: str, name: str) -> Location:
        return self.run.work / folder / name

    def _write(self, folder: str, name: str, content: bytes) -> None:
        self._file(folder, name).write_bytes(content, self.run.staging)
