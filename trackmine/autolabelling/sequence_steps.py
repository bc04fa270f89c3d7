"""The steps from one sequence's detections to its findings: link, match, crop and write."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import duckdb
import numpy as np
import pyarrow.compute as pc

from trackmine.autolabelling.calibration import min_scores
from trackmine.autolabelling.cropping import CropTask
from trackmine.autolabelling.evidence import AutolabelWork, LabellingRecord, SequencePlan
from trackmine.autolabelling.linking import link_detections
from trackmine.autolabelling.matching import Match, StoredTrack, match_tracks
from trackmine.autolabelling.paths import BoxPath, FoundObject, SequenceClock, confirm
from trackmine.autolabelling.planning import labelling_record
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.sources.digests import digest
from trackmine.store.findings import Finding, added_tracks, write_findings
from trackmine.store.run import select
from trackmine.store.track_rows import TrackBox


@dataclass(frozen=True)
class LinkedSequence:
    key: str
    """Of its plan."""
    classes: list[str]
    objects: list[FoundObject]


@dataclass(frozen=True)
class SequenceFindings:
    key: str
    classes: list[str]
    findings: list[Finding]
    uncropped: list[tuple[int, int, np.ndarray]]
    """For each new track that has no crop yet: its representative frame, its place in `findings`, and its box."""


def link_sequence(key: str, work: AutolabelWork, named_scores: dict[str, float]) -> LinkedSequence:
    """Link the detections of a plan's shards, which are read one at a time, and keep the tracks that are objects."""
    plan = work.plan(key)
    results = (work.detections(shard.id) for shard in plan.shards)
    first = next(results)
    for_detections, for_tracks = min_scores(first, named_scores)
    frames = (frame.trusted(for_detections) for result in chain([first], results) for frame in result.frames)
    clock, classes = _clock(plan, work), first.classes if plan.classes is None else plan.classes
    found = (confirm(track, first.classes, for_tracks, clock) for track in link_detections(frames))
    return LinkedSequence(key, classes, [each for each in found if each and each.label in classes])


def match_sequence(linked: LinkedSequence, work: AutolabelWork) -> SequenceFindings:
    """Match the objects to the sequence's tracks. An object that has none becomes a track, with an id from content."""
    plan = work.plan(linked.key)
    with work.run.connect(findings=False) as connection:
        stored = list(_stored_tracks(connection, plan.sequence.name))
    taken, uncropped = {track.id for track in stored}, []
    findings: list[Finding] = []
    for match in match_tracks(linked.objects, stored, linked.classes, relabel=not plan.labelling.is_own):
        path = match.path
        if match.track_id is None:
            best = int(np.nanargmax(path.scores))
            uncropped.append((int(path.frames[best]), len(findings), path.boxes[best]))
        boxes = [
            TrackBox(frame, tuple(box), measured, None if np.isnan(score) else score)
            for frame, box, measured, score in zip(
                *(column.tolist() for column in (path.frames, path.boxes, path.measured, path.scores)), strict=True
            )
        ]
        track_id = match.track_id or _new_id(match, plan, taken)
        findings.append(Finding(track_id, match.label, match.score, plan.labelling.model.id, boxes))
    return SequenceFindings(linked.key, linked.classes, findings, sorted(uncropped, key=lambda each: each[:2]))


def crop_new_tracks(
    matched: SequenceFindings, work: AutolabelWork, run_task: Callable[[CropTask], Any]
) -> SequenceFindings:
    """Give each new track its crop and embedding, which a supervised worker makes."""
    if not matched.uncropped:
        return matched
    plan, findings = work.plan(matched.key), list(matched.findings)
    locators = {number: locator for shard in plan.shards for number, _, locator in shard.frames}
    made = run_task(CropTask(plan.sequence, [(frame, locators[frame], box) for frame, _, box in matched.uncropped]))
    for (_, place, _), (crop, embedding) in zip(matched.uncropped, made, strict=True):
        findings[place] = replace(findings[place], crops=[crop], embedding=embedding)
    return replace(matched, findings=findings, uncropped=[])


def write_sequence(result: SequenceFindings, work: AutolabelWork) -> None:
    """Replace the sequence's findings, and record how each class was labelled."""
    plan, run, findings = work.plan(result.key), work.run, result.findings
    name, classes = plan.sequence.name, dict.fromkeys(result.classes, plan.labelling)
    if plan.keep_others and (earlier := labelling_record(run, name).classes).keys() - classes.keys():
        classes, replaced = earlier | classes, {finding.track_id for finding in findings}
        with run.connect() as connection:
            kept = (each for each in _earlier_findings(connection, name) if each.label not in result.classes)
            findings = [*findings, *(finding for finding in kept if finding.track_id not in replaced)]
    write_findings(run, name, findings, LabellingRecord(plan=result.key, classes=classes).model_dump_json())


def _clock(plan: SequencePlan, work: AutolabelWork) -> SequenceClock:
    table = work.run.query("SELECT frame, time FROM frames WHERE sequence = ? ORDER BY frame", [plan.sequence.name])
    frames, times = (column.to_numpy() for column in table.columns)
    times = times / plan.sequence.slowdown
    seen = np.array([time for shard in plan.shards for _, time, _ in shard.frames])
    return SequenceClock(frames, times, seen[np.searchsorted((seen[:-1] + seen[1:]) / 2, times)])


def _stored_tracks(connection: duckdb.DuckDBPyConnection, sequence: str) -> Iterator[StoredTrack]:
    """Read a sequence's tracks. One whose boxes the user has all deleted counts as junk, where they were."""
    connection.execute(
        """
        CREATE TABLE offered AS
        SELECT track_id, label, name, verdict IS NOT DISTINCT FROM 'junk' AS junk, rejected, representative_frame
        FROM tracks JOIN categories USING (track_id) WHERE sequence = ?
        """,
        [sequence],
    )
    rows = connection.sql(
        """
        SELECT track_id, frame, x1, y1, x2, y2, measured
        FROM (FROM observations UNION ALL BY NAME FROM uncorrected.observations ANTI JOIN offered USING (track_id))
        WHERE sequence = ? ORDER BY track_id, frame
        """,
        params=[sequence],
    ).to_arrow_table()
    facts = {track_id: rest for track_id, *rest in connection.sql("FROM offered").fetchall()}
    boxes = np.stack([rows[edge].to_numpy() for edge in BOX_COLUMNS], 1)
    paths = BoxPath(rows["frame"].to_numpy(), boxes, rows["measured"].to_numpy(), np.full(len(rows), np.nan))
    runs = pc.run_end_encode(rows["track_id"].combine_chunks())
    for track_id, span in zip(runs.values.to_pylist(), pairwise([0, *runs.run_ends.to_pylist()]), strict=True):
        label, name, junk, rejected, shown = facts.get(track_id, (None, None, True, [], -1))
        yield StoredTrack(track_id, label, name, junk, rejected, shown, paths[slice(*span)])


def _new_id(match: Match, plan: SequencePlan, taken: set[str]) -> str:
    content = digest(plan.sequence.fingerprint, int(match.path.frames[0]), match.path.boxes[0].round().tolist())
    while (track_id := f"f{content[:15]}") in taken:
        content = digest(content)
    taken.add(track_id)
    return track_id


def _earlier_findings(connection: duckdb.DuckDBPyConnection, sequence: str) -> Iterator[Finding]:
    added, boxes = added_tracks(connection, sequence), defaultdict(list)
    for row in select(connection, "FROM found_boxes WHERE sequence = ?", [sequence]).read_all().to_pylist():
        boxes[row["track_id"]].append(TrackBox.of(row))
    labels = connection.execute("SELECT track_id, label, score, model FROM findings WHERE sequence = ?", [sequence])
    for track_id, label, score, model in labels.fetchall():
        yield added.get(track_id) or Finding(track_id, label, score, model, boxes[track_id])
