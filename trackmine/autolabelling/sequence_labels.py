"""From one sequence's detections to its labels: link them, match them to its tracks, and store the outcome."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.autolabelling.cropping import CropTask, crop_boxes, track_boxes
from trackmine.autolabelling.matching import Match, match_objects
from trackmine.autolabelling.objects import (
    NEAR_SECONDS,
    FoundObject,
    SequenceClock,
    found_object,
    trusted_detections,
    visible_stretches,
)
from trackmine.autolabelling.plans import LabellingRecord, SequencePlan
from trackmine.autolabelling.stored_tracks import read_tracks
from trackmine.autolabelling.tasks import DetectionStore
from trackmine.export.completion import COMPLETED_BOXES
from trackmine.geometry.box_tracks import BoxTrack
from trackmine.models.embedder import Embedder
from trackmine.progress import Progress
from trackmine.sources.digests import digest
from trackmine.store.classes import current_names
from trackmine.store.findings import Finding, write_findings
from trackmine.store.run import Run
from trackmine.tracking.cues import DetectedFrame
from trackmine.tracking.online import link_detections

_WANTED = b"trackmine.frames"  # in the metadata of completed boxes: the frames that they are complete on, or null


def label_sequence(run: Run, plan: SequencePlan, embedder: Callable[[], Embedder | None], progress: Progress) -> bytes:
    """Give the packed boxes for an export, or else replace the sequence's findings."""
    store = DetectionStore(run)
    with run.connect(findings=False, sequences=[plan.sequence.name]) as connection:
        clock = _clock(plan, connection.sql("SELECT frame, time FROM frames ORDER BY frame").to_arrow_table())
        stored, renamed = read_tracks(connection, clock.frames), current_names(connection)
    first = store.detections(plan.shards[0].id)
    names = [renamed.get(name, name) for name in first.classes]
    classes = names if plan.classes is None else plan.classes
    found = [each for each in _objects(store, plan, names, first.thresholds, clock, progress) if each.label in classes]
    matches, taken = match_objects(found, stored, classes), {track.id for track in stored}
    labelled = {match.track.id if match.track else _new_id(match, plan, taken): match for match in matches}
    if plan.for_export:
        return _pack(plan, labelled)
    record = LabellingRecord(plan=plan.id, classes=dict.fromkeys(classes, plan.labelling))
    write_findings(run, plan.sequence.name, _findings(plan, labelled, embedder, progress), record.model_dump_json())
    return b""


def unpack_completion(packed: bytes) -> tuple[pa.Table, np.ndarray | None]:
    """Read a sequence's completed boxes, and the frames that they are complete on, if not all."""
    table = pq.ParquetFile(pa.BufferReader(packed)).read(use_threads=False)
    wanted = json.loads(table.schema.metadata[_WANTED])
    return table.replace_schema_metadata(), None if wanted is None else np.array(wanted)


def _clock(plan: SequencePlan, table: pa.Table) -> SequenceClock:
    frames, times = table["frame"].to_numpy(), table["time"].to_numpy() / plan.sequence.slowdown
    if (wanted := plan.wanted) is not None:
        own = np.isin(frames, wanted)
        return SequenceClock(frames[own], times[own], times[own])
    looks = np.array([time for shard in plan.shards for _, time, _ in shard.frames])
    return SequenceClock(frames, times, looks[np.searchsorted((looks[:-1] + looks[1:]) / 2, times)])


def _objects(
    store: DetectionStore,
    plan: SequencePlan,
    names: list[str],
    thresholds: np.ndarray,
    clock: SequenceClock,
    progress: Progress,
) -> Iterator[FoundObject]:
    """Link the detections of a plan's shards, which are read one at a time."""
    checked, times, previous = set[int](), dict[int, float](), dict[int, int]()

    def frames() -> Iterator[DetectedFrame]:
        before = None
        for done, shard in enumerate(plan.shards):
            progress("Linking", done, len(plan.shards))
            for frame in store.detections(shard.id).frames:
                if before and frame.time <= before.time:  # two shards may share a neighbour
                    continue
                if before and frame.continues and frame.time - before.time <= NEAR_SECONDS:
                    checked.update((before.number, frame.number))
                previous[frame.number] = before.number if before else -1
                before, times[frame.number] = frame, frame.time
                yield frame

    for detections, labels in link_detections(frames()):
        label = int(np.bincount(labels, detections.scores).argmax())
        stretches = visible_stretches(detections, times, previous)
        trusted = BoxTrack.join([each[trusted_detections(each, thresholds[label], checked)] for each in stretches])
        if found := found_object(names[label], trusted, np.array([times[each] for each in trusted.frames]), clock):
            yield found


def _new_id(match: Match, plan: SequencePlan, taken: set[str]) -> str:
    content = digest(plan.sequence.fingerprint, int(match.boxes.frames[0]), match.boxes.boxes[0].round().tolist())
    while (track_id := f"f{content[:15]}") in taken:
        content = digest(content)
    taken.add(track_id)
    return track_id


def _findings(
    plan: SequencePlan, labelled: dict[str, Match], embedder: Callable[[], Embedder | None], progress: Progress
) -> Iterator[Finding]:
    """Give each new track a crop and an embedding, from its best detection."""
    best = {key: int(np.nanargmax(match.boxes.scores)) for key, match in labelled.items() if match.track is None}
    shown = sorted((int(labelled[key].boxes.frames[row]), key, row) for key, row in best.items())
    locators = {number: locator for shard in plan.shards for number, _, locator in shard.frames}
    wanted = [(frame, locators[frame], labelled[key].boxes.boxes[row]) for frame, key, row in shown]
    made = crop_boxes(CropTask(plan.sequence, wanted), embedder(), progress) if wanted else ()
    crops = {key: ([crop], embedding) for (_, key, _), (crop, embedding) in zip(shown, made, strict=True)}
    for key, match in labelled.items():
        own, embedding = crops.get(key, ([], None))
        yield Finding(key, match.label, match.score, plan.labelling.model.id, track_boxes(match.boxes), own, embedding)


def _pack(plan: SequencePlan, labelled: dict[str, Match]) -> bytes:
    rows = []
    for track_id, match in labelled.items():
        boxes = BoxTrack.join([match.track.boxes, match.boxes]) if match.track and match.track.is_kept else match.boxes
        facts = {"track_id": track_id, "sequence": plan.sequence.name, "label": match.label, "score": match.score}
        rows += [box.row() | facts for box in track_boxes(boxes)] or [facts]
    schema = COMPLETED_BOXES.with_metadata({_WANTED: json.dumps(plan.wanted)})
    pq.write_table(pa.Table.from_pylist(rows, schema), packed := BytesIO(), compression="zstd")
    return packed.getvalue()
