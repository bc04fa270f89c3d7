"""Sets the scores that a finding needs, from how the detector scores the objects that the user named.

A model's own threshold is chosen on a few dozen boxes, and cannot count false detections where nothing is labelled.
A finding that scores well below nearly every named box is seldom of their class.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb
import numpy as np

from trackmine.autolabelling.evidence import AutolabelWork, SequencePlan, ShardDetections
from trackmine.autolabelling.matching import SAME_IOU
from trackmine.geometry.boxes import iou_matrix

NAMED_QUANTILE = 0.1
DETECTION_SHARE, TRACK_SHARE = 0.75, 0.85  # of that quantile: what a detection needs, and what a track does
MIN_NAMED_BOXES = 20
MAX_SHARDS = 64  # that are read


def named_scores(work: AutolabelWork, plans: Iterable[SequencePlan]) -> dict[str, float]:
    """Find for each class the score that nine in ten of its named boxes reach, if enough of them were detected."""
    stored = work.ids("detected")
    with work.run.connect(findings=False) as connection:
        shards = [each for plan in plans for each in _named_shards(connection, plan) if each.id in stored]
    scores = defaultdict(list)
    for shard in shards[:: len(shards) // MAX_SHARDS + 1]:
        result = work.detections(shard.id)
        for frame in result.frames:
            for name, box in shard.boxes.get(frame.number, ()):
                same_class = np.array(result.classes)[frame.labels] == name
                if (on_it := same_class & (iou_matrix(np.array([box]), frame.boxes)[0] >= SAME_IOU)).any():
                    scores[name].append(frame.scores[on_it].max())
    return {
        name: float(np.quantile(own, NAMED_QUANTILE)) for name, own in scores.items() if len(own) >= MIN_NAMED_BOXES
    }


def min_scores(result: ShardDetections, named: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Give each class's lowest score for a detection and for a track. Without named scores, both are its threshold."""
    own = np.array([named.get(name, np.nan) for name in result.classes])
    return np.where(np.isnan(own), result.thresholds, DETECTION_SHARE * own), np.fmax(
        result.thresholds, TRACK_SHARE * own
    )


@dataclass(frozen=True)
class _NamedShard:
    id: str
    boxes: dict[int, list[tuple[str, list[float]]]]
    """The name and box of each named object, by frame."""


def _named_shards(connection: duckdb.DuckDBPyConnection, plan: SequencePlan) -> Iterator[_NamedShard]:
    boxes = defaultdict(list)
    for frame, name, *box in connection.execute(
        """
        SELECT frame, name, x1, y1, x2, y2 FROM observations JOIN categories USING (track_id)
        WHERE sequence = ? AND source = 'user' AND name IS NOT NULL
        """,
        [plan.sequence.name],
    ).fetchall():
        boxes[frame].append((name, box))
    for shard in plan.shards:
        if own := {number: boxes[number] for number, *_ in shard.frames if number in boxes}:
            yield _NamedShard(shard.id, own)
