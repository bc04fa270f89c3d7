"""The records through which the steps of `autolabel` meet, and where they lie under `work/`."""

import gzip
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from trackmine.files import Location
from trackmine.schemas.arrays import Array
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.recordings import Problem, Record, Sequence
from trackmine.schemas.shards import Job
from trackmine.sources.digests import digest
from trackmine.store.run import Run

FrameAddress = tuple[int, float, str]
"""A frame's number, time and locator. Here a time-lapse's times are all divided by its `slowdown`."""


class AutolabelJob(Job):
    worker = "autolabelling.detecting:AutolabelWorker"


class FrameShard(Record):
    """The frames of one sequence that a worker runs the detector on at one go."""

    id: str
    """Follows the model and the frames, so that a result serves only what it was made from."""
    frames: list[FrameAddress]
    previous: str | None
    """The locator of the frame before them, which is read for optical flow alone."""


class Labelling(Record):
    """How one class was last labelled in one sequence."""

    model: ModelVersion
    is_own: bool
    """Whether the model is the one that the run trains on its names, and so falls behind when they change."""
    rate: float
    edits: int
    """The length of the user's logs at the time."""


class LabellingRecord(Record):
    """What is stored with a sequence's findings."""

    plan: str = ""
    """The key of the plan that wrote them."""
    classes: dict[str, Labelling] = {}


class SequencePlan(Record):
    """All that one sequence's findings follow from."""

    sequence: Sequence
    shards: list[FrameShard]
    labelling: Labelling
    classes: list[str] | None
    """Those to look for. None is all that the detector has."""
    keep_others: bool
    """Whether earlier findings of other classes stay."""

    @property
    def key(self) -> str:
        return digest(self.model_dump_json())


class DetectedFrame(Record):
    """One frame's detections, down to a fraction of the trusted score. Each array has a row for each."""

    number: int
    time: float
    continues: bool
    """False on the first frame of a scene."""
    boxes: Array
    scores: Array
    labels: Array
    """Indices of classes."""
    flow: Array
    """How far each has moved since the frame before, in x and y, by optical flow."""
    descriptors: Array

    def trusted(self, min_scores: np.ndarray) -> Self:
        """Keep the detections that reach their class's score."""
        kept = self.scores >= min_scores[self.labels]
        return self.model_copy(update={name: rows[kept] for name, rows in self if isinstance(rows, np.ndarray)})


class ShardDetections(Record):
    classes: list[str]
    thresholds: Array
    frames: list[DetectedFrame]

    def pack(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode(), compresslevel=1, mtime=0)


@dataclass(frozen=True)
class AutolabelWork:
    """Holds one file for each plan, each shard's detections, and each failure."""

    root: Location
    """The run's."""

    @property
    def run(self) -> Run:
        return Run(self.root)

    def save_plan(self, plan: SequencePlan) -> str:
        """Store a plan under a key that follows its content, and give the key."""
        self._file("plans", key := plan.key).write_bytes(plan.model_dump_json().encode(), self.run.staging)
        return key

    def plan(self, key: str) -> SequencePlan:
        return _read_plan(self._file("plans", key))

    def commit(self, task_id: str, outcome: bytes | Problem) -> None:
        """Store a shard's packed detections, or what stopped a task."""
        if isinstance(outcome, Problem):
            self._file("failed", task_id).write_bytes(outcome.model_dump_json().encode(), self.run.staging)
        else:
            self._file("detected", task_id).write_bytes(outcome, self.run.staging)

    def is_detected(self, shard_id: str) -> bool:
        return self._file("detected", shard_id).exists()

    def detections(self, shard_id: str) -> ShardDetections:
        return ShardDetections.model_validate_json(gzip.decompress(self._file("detected", shard_id).read_bytes()))

    def problem(self, task_id: str) -> Problem:
        return Problem.model_validate_json(self._file("failed", task_id).read_bytes())

    def log(self, task_id: str) -> Location:
        return self.run.work / "logs" / f"{task_id}.log"

    def ids(self, folder: str) -> set[str]:
        """List the `plans`, or the tasks that are `detected` or `failed`."""
        return {name for name in (self.run.work / "autolabel" / folder).names() if not name.startswith(".")}

    def keep_only(self, folder: str, kept: set[str]) -> None:
        for name in self.ids(folder) - kept:
            self._file(folder, name).remove()

    def _file(self, folder: str, name: str) -> Location:
        return self.run.work / "autolabel" / folder / name


@lru_cache(maxsize=4)
def _read_plan(file: Location) -> SequencePlan:
    return SequencePlan.model_validate_json(file.read_bytes())
