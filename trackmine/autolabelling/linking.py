"""Links a detector's boxes into tracks.

Small, fast objects may not overlap from one frame to the next, so a link is scored by distance and not by IoU: from
where the track's velocity leads, from where optical flow does, or from anywhere near when neither is of use.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackmine.autolabelling.evidence import DetectedFrame
from trackmine.geometry.boxes import Boxes, areas, centres, sizes
from trackmine.tracking.appearance import correlation

# Standard deviations of a link's errors. Lengths are in the object's own size, the root of its area.
JITTER = 0.25
MOTION_ERROR = 0.35  # of the distance moved
SPEED = 5.0  # sizes a second, of an object whose motion is not known
RESIZING = 0.3  # the log of the ratio of a side
# Costs, as negative log-likelihoods.
UNLIKE = 4.0  # for appearances that do not correlate at all
MISSED = 1.0  # for each frame that was passed over
MAX_COST = 7.5

MAX_GAP_SECONDS = 0.65


@dataclass
class DetectionTrack:
    """The detections of one object, in the order of time."""

    frames: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    boxes: list[Boxes] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


@dataclass
class _OpenTrack:
    track: DetectionTrack
    descriptor: np.ndarray
    step: int
    """The place of its last frame among the frames seen."""
    velocity: np.ndarray
    """Pixels a second, or NaN before its second detection."""


def link_detections(frames: Iterable[DetectedFrame]) -> Iterator[DetectionTrack]:
    """Yield each track when it ends. Every detection is in exactly one, and none crosses a scene cut."""
    active: list[_OpenTrack] = []
    for step, frame in enumerate(frames):
        alive = [
            frame.continues and (each.step == step - 1 or frame.time - each.track.times[-1] <= MAX_GAP_SECONDS)
            for each in active
        ]
        yield from (each.track for each, lives in zip(active, alive, strict=True) if not lives)
        active = [each for each, lives in zip(active, alive, strict=True) if lives]
        links = _assign(active, frame, step)
        for index, box in enumerate(frame.boxes):
            if (state := links.get(index)) is None:
                active.append(state := _OpenTrack(DetectionTrack(), frame.descriptors[index], step, np.full(2, np.nan)))
            else:
                moved = centres(box) - centres(state.track.boxes[-1])
                state.velocity = moved / (frame.time - state.track.times[-1])
                state.descriptor, state.step = frame.descriptors[index], step
            state.track.frames.append(frame.number)
            state.track.times.append(frame.time)
            state.track.boxes.append(box)
            state.track.scores.append(float(frame.scores[index]))
            state.track.labels.append(int(frame.labels[index]))
    yield from (each.track for each in active)


def _assign(active: list[_OpenTrack], frame: DetectedFrame, step: int) -> dict[int, _OpenTrack]:
    """Find the track that each detection continues, by the detection's index."""
    if not active or not len(frame.boxes):
        return {}
    last = np.array([each.track.boxes[-1] for each in active])
    missed = np.array([step - each.step - 1 for each in active])[:, None]
    resized = np.log(sizes(frame.boxes)[None] / sizes(last)[:, None]) / RESIZING
    costs = _motion_costs(active, last, missed, frame) + (resized**2).mean(-1) / 2 + MISSED * missed
    rows, columns = np.nonzero(costs < MAX_COST)
    if len(rows):
        earlier = np.array([each.descriptor for each in active], np.float32)
        costs[rows, columns] += UNLIKE * (1 - correlation(earlier[rows], frame.descriptors[columns].astype(np.float32)))
    rows, columns = linear_sum_assignment(np.minimum(costs, MAX_COST))
    return {
        int(column): active[row] for row, column in zip(rows, columns, strict=True) if costs[row, column] < MAX_COST
    }


def _motion_costs(active: list[_OpenTrack], last: Boxes, missed: np.ndarray, frame: DetectedFrame) -> np.ndarray:
    """Cost each pair, (tracks, detections), by whichever account of its motion is the likeliest."""
    elapsed = np.array([frame.time - each.track.times[-1] for each in active])[:, None]
    size = (areas(last)[:, None] * areas(frame.boxes)) ** 0.25
    moved = centres(frame.boxes)[None] - centres(last)[:, None]

    def cost(expected: np.ndarray, spread: np.ndarray | float = 0.0) -> np.ndarray:
        deviation = JITTER + MOTION_ERROR * np.linalg.norm(expected, axis=-1) / size + spread
        error = np.linalg.norm(moved - expected, axis=-1) / size
        return (error / deviation) ** 2 / 2 + 2 * np.log(deviation / JITTER)

    by_velocity = cost((np.array([each.velocity for each in active]) * elapsed)[:, None])
    by_flow = np.where(missed == 0, cost(frame.flow[None]), np.nan)
    return np.fmin(np.fmin(by_velocity, by_flow), cost(np.zeros(2), SPEED * elapsed))
