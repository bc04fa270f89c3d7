"""Works out what labelling a sequence takes, and cuts that into shards.

The id of a plan or a shard starts with tags of its model, of its kind and of its sequence, so that what it replaces can
be told from a listing.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from trackmine.autolabelling.objects import NEAR_SECONDS
from trackmine.autolabelling.plans import FrameAddress, FrameShard, Labelling, LabellingRecord, SequencePlan
from trackmine.autolabelling.stored_tracks import track_states
from trackmine.export.image_files import recording_content
from trackmine.export.thinning import ALLOWANCE
from trackmine.schemas import recordings
from trackmine.schemas.manifest import ModelVersion
from trackmine.sources.digests import digest
from trackmine.store.findings import read_record
from trackmine.store.run import Run
from trackmine.store.shard_store import ShardStore
from trackmine.tracking.preprocessing import tick

SHARD_FRAMES = 32
_METHOD = 2  # of detecting and linking. What another one left in a run is not used again

FrameSpan = tuple[int, int, int]
"""A first and a last frame, of which one at least is to be labelled, and the one to take if none is yet."""


def labelling_record(run: Run, sequence: str) -> LabellingRecord:
    return LabellingRecord.model_validate_json(read_record(run, sequence) or "{}")


@dataclass(frozen=True)
class Planner:
    run: Run
    labelling: Labelling
    classes: Mapping[str, list[str] | None]
    """Those to look for, by sequence. None is all that the detector has."""
    for_export: bool = False
    interval: float | None = None
    """The seconds between the frames to be labelled. None labels all."""
    spans: Mapping[str, Sequence[FrameSpan]] = field(default_factory=dict)
    """By sequence, for an `interval`."""

    @cached_property
    def ids(self) -> dict[str, str]:
        """The id of the plan of each sequence that has frames. It changes with any edit of that sequence's tracks."""
        with self.run.connect(findings=False) as connection:
            states = track_states(connection)
        shared = self.labelling.model.revision, self.labelling.is_own, self.labelling.rate, self.interval
        return {
            name: self._tags(name, "export" if self.for_export else "run")
            + digest(shared, self._contents[name], classes, states[name], sorted(self.spans.get(name, ())))
            for name, classes in self.classes.items()
            if name in states
        }

    def plans(self, names: Collection[str]) -> Iterator[SequencePlan]:
        sql = "SELECT frame, time / ?, locator FROM frames WHERE sequence = ? ORDER BY frame"
        with self.run.connect(findings=False, sequences=names) as connection:
            for sequence in map(self._sequences.__getitem__, names):
                yield self._plan(sequence, connection.execute(sql, [sequence.slowdown, sequence.name]).fetchall())

    def _plan(self, sequence: recordings.Sequence, frames: list[FrameAddress]) -> SequencePlan:
        name = sequence.name
        looks = [next(same) for _, same in groupby(frames, lambda frame: tick(frame[1], 1 / self.labelling.rate))]
        if self.interval is None:
            parts = _dense(looks)
        else:
            parts = _sparse(frames, looks, self.interval / sequence.slowdown, self.spans.get(name, ()))
        tags, content = self._tags(name, "dense" if self.interval is None else "sparse"), self._contents[name]
        shards = [part.model_copy(update={"id": tags + digest(content, part.model_dump_json())}) for part in parts]
        return SequencePlan(
            id=self.ids[name],
            sequence=sequence,
            shards=shards,
            labelling=self.labelling,
            classes=self.classes[name],
            for_export=self.for_export,
        )

    def prune(self, store: ShardStore, fresh: Collection[str], models: Collection[ModelVersion]) -> None:
        """Delete the results that the `fresh` ids replace, and those of other models and of forgotten sequences."""
        replaced = {each.rpartition("-")[0] for each in fresh}
        live = {_tag(model.revision) for model in models}, {_tag(name) for name in self._sequences}

        def stays(shard_id: str) -> bool:
            tags = shard_id.split("-")
            return len(tags) == 4 and tags[0] in live[0] and tags[2] in live[1] and "-".join(tags[:3]) not in replaced

        store.keep_only({*fresh, *filter(stays, store.ids("done"))})

    @cached_property
    def _sequences(self) -> dict[str, recordings.Sequence]:
        return {each.name: each for each in self.run.manifest.sequences}

    @cached_property
    def _contents(self) -> dict[str, str]:
        return {name: digest(_METHOD, recording_content(self.run, self._sequences[name])) for name in self.classes}

    def _tags(self, sequence: str, kind: str) -> str:
        return f"{_tag(self.labelling.model.revision)}-{kind}-{_tag(sequence)}-"


def _tag(text: str) -> str:
    return digest(text)[:12]


def _dense(looks: list[FrameAddress]) -> Iterator[FrameShard]:
    for start in range(0, len(looks), SHARD_FRAMES):
        yield FrameShard(
            id="", frames=looks[start : start + SHARD_FRAMES], previous=looks[start - 1][2] if start else None
        )


def _sparse(
    frames: list[FrameAddress], looks: list[FrameAddress], interval: float, spans: Sequence[FrameSpan]
) -> Iterator[FrameShard]:
    """Want a frame at each `interval`, and one in each span. Shards lie on that grid, so a span changes just one."""
    grid = looks[:1]
    for look in looks[1:]:
        grid += [look] if look[1] - grid[-1][1] >= interval - ALLOWANCE else []
    on_grid, look_times = np.array([frame[0] for frame in grid]), np.array([look[1] for look in looks])
    extra = {
        shown for first, last, shown in spans if on_grid.searchsorted(first) == on_grid.searchsorted(last, "right")
    }
    wanted = sorted({*grid, *(frame for frame in frames if frame[0] in extra)})
    for _, group in groupby(wanted, lambda frame: (on_grid.searchsorted(frame[0], "right") - 1) // SHARD_FRAMES):
        own, beside = list(group), set()
        for _, time, _ in own:
            places = look_times.searchsorted(time) - 1, look_times.searchsorted(time, "right")
            beside |= {looks[n] for n in places if 0 <= n < len(looks) and abs(look_times[n] - time) <= NEAR_SECONDS}
        yield FrameShard(id="", frames=sorted({*own, *beside}), wanted=[frame[0] for frame in own])
