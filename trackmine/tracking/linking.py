"""Joins tracks that follow one object. The same steps link keyframes and stitch shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby

import numpy as np

from trackmine.geometry.association import associate
from trackmine.geometry.boxes import areas, centres, iou, sizes
from trackmine.schemas.tracks import Track
from trackmine.tracking.appearance import colour_distance

OTHER_CLASS = 0.6  # multiplies the agreement of detections that the oracle gave no class in common
MAX_HEIGHT_RATIO = 2.0
ALIKE, DISSIMILAR = 0.1, 12.0  # past a usual colour distance for one object, agreement falls by e at this rate
ON_COURSE, OFF_COURSE = 0.1, 3.0  # the same for `_swerve`
COURSE_SECONDS = 1.5  # of detections, from which a course is taken
STANDING = 0.05  # sizes a second. A slower object has no course, and may dart off in any direction.
STRICT_SHARE = 0.5  # of a strict rule's least agreement, which must be left after that


@dataclass(frozen=True)
class Rule:
    """When a later track continues an earlier one."""

    agreement: Callable[[Track, Track], float]
    least: float
    max_unseen: float
    """Seconds."""
    margin: float
    """How far apart their ends may lie, in box sizes."""
    is_strict: bool = False
    """Colours or a swerve may rule a pair out. Otherwise they only choose among pairs."""


def join(first: Track, second: Track) -> Track:
    times = np.union1d(first.times, second.times)
    boxes, weights, similarity = np.zeros((2, len(times), 4)), np.zeros((2, len(times), 4)), np.zeros((2, len(times)))
    for index, track in enumerate((first, second)):
        rows = np.searchsorted(times, track.times)
        boxes[index, rows], weights[index, rows], similarity[index, rows] = track.boxes, track.weights, track.similarity
    is_outer = (boxes - boxes[::-1]) * (-1, -1, 1, 1) > 0
    merged = np.average(boxes, 0, weights * np.where(is_outer, first.outer_weight, 1))
    detections = tuple(sorted(first.detections + second.detections, key=lambda detection: detection.time))
    return Track(detections, times, merged, weights.sum(0), similarity.max(0), first.outer_weight)


def flow_agreement(earlier: Track, later: Track) -> float:
    """Average two tracks' IoU over the frames to which both were propagated, weighted by their evidence."""
    _, rows, others = np.intersect1d(earlier.times, later.times, assume_unique=True, return_indices=True)
    if not len(rows):
        return 0.0
    weights = np.sqrt(earlier.weights[rows].max(1) * later.weights[others].max(1))
    overlap = np.average(iou(earlier.boxes[rows], later.boxes[others]), weights=weights)
    return float(overlap) * class_agreement(earlier, later) if same_height(earlier, later) else 0.0


def same_height(earlier: Track, later: Track) -> bool:
    """Tell whether two tracks may be of one height in metres. Only stereo can rule that out."""
    before, after = earlier.detections[-1], later.detections[0]
    if before.position is None or after.position is None:
        return True
    ratio = sizes(before.box)[1] * before.position[2] / (sizes(after.box)[1] * after.position[2])
    return 1 / MAX_HEIGHT_RATIO < ratio < MAX_HEIGHT_RATIO


def class_agreement(earlier: Track, later: Track) -> float:
    before, after = earlier.detections[-1].classes, later.detections[0].classes
    return OTHER_CLASS if earlier.from_oracle and not before.keys() & after.keys() else 1.0


def _swerve(earlier: Track, later: Track) -> float:
    """Measure how far a link is from the course of the detections beside it, in the object's size plus that course.

    Flow follows whatever passes in front of an object, and its detections do not.
    """
    before, after, velocities = earlier.detections[-1], later.detections[0], []
    for track, end in ((earlier, before), (later, after)):
        if len(near := [each for each in track.detections if abs(each.time - end.time) <= COURSE_SECONDS]) > 1:
            times = np.array([each.time for each in near]) - np.mean([each.time for each in near])
            velocities.append(times @ centres(np.array([each.box for each in near])) / (times @ times))
    velocity, size = np.mean(velocities or [(0, 0)], 0), (areas(before.box) * areas(after.box)) ** 0.25
    if np.linalg.norm(velocity) < STANDING * size:
        return 0.0
    course = velocity * (after.time - before.time)
    return float(np.linalg.norm(centres(after.box) - centres(before.box) - course) / (size + np.linalg.norm(course)))


def match(earlier: Sequence[Track], later: Sequence[Track], rule: Rule) -> dict[int, int]:
    """Assign later tracks to the earlier ones that they continue, such that the summed agreement is greatest."""
    gains = np.zeros((len(earlier), len(later)))
    for row, column in _candidates(earlier, later, rule):
        if (value := rule.agreement(earlier[row], later[column])) >= rule.least:
            value *= np.exp(-DISSIMILAR * max(0, colour_distance(earlier[row], later[column]) - ALIKE))
            value *= np.exp(-OFF_COURSE * max(0, _swerve(earlier[row], later[column]) - ON_COURSE))
            if value >= STRICT_SHARE * rule.least * rule.is_strict:
                gains[row, column] = value
    return {column: row for row, column in associate(-gains, 0)}


def link(tracks: Sequence[Track], *rules: Rule) -> list[Track]:
    """Join tracks by each rule in turn."""
    return reduce(_link_by, rules, list(tracks))


def _link_by(tracks: list[Track], rule: Rule) -> list[Track]:
    """Take tracks in the order that they were first seen, and join each to an earlier one that it continues."""
    linked: list[Track] = []
    for time, group in groupby(sorted(tracks, key=lambda track: track.first_seen), lambda track: track.first_seen):
        later = list(group)
        waiting = [index for index, track in enumerate(linked) if 0 < time - track.last_seen <= rule.max_unseen]
        pairs = match([linked[index] for index in waiting], later, rule)
        for column, track in enumerate(later):
            if column in pairs:
                index = waiting[pairs[column]]
                linked[index] = join(linked[index], track)
            else:
                linked.append(track)
    return linked


def _candidates(earlier: Sequence[Track], later: Sequence[Track], rule: Rule) -> np.ndarray:
    """List pairs of the same kind whose last and first detections are near enough to be worth comparing."""
    if not earlier or not later:
        return np.zeros((0, 2), int)

    def swept(boxes: np.ndarray) -> np.ndarray:
        low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
        margin = rule.margin * sizes(boxes).max()
        return np.concatenate([low - margin, high + margin])

    ends = np.array([swept(track.boxes[track.times >= track.last_seen]) for track in earlier])
    starts = np.array([swept(track.boxes[track.times <= track.first_seen]) for track in later])
    same_kind = np.equal.outer([track.from_oracle for track in earlier], [track.from_oracle for track in later])
    unseen = np.subtract.outer([track.first_seen for track in later], [track.last_seen for track in earlier]).T
    return np.argwhere(same_kind & (unseen > 0) & (unseen <= rule.max_unseen) & (iou(ends[:, None], starts[None]) > 0))
