"""Propagates detections from their keyframes to the frames around them, by optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.geometry.boxes import Boxes, areas, centres, clip, points_in, sizes
from trackmine.geometry.flow import Flow, sample
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.appearance import correlation, describe_boxes, pattern_correlation
from trackmine.tracking.search import search
from trackmine.tracking.views import Scene, View

GRID = 10  # a box is followed by the flow at GRID × GRID points
SEARCH_BELOW = 0.85  # a similarity below which other places near a proposal's box are tried
GIVE_UP = 0.6  # and one from which it is no longer searched for
PATTERN_SLACK = 0.2  # by which a proposal's similarity may exceed that of its pattern alone
LOST = 0.3  # a similarity at which flow is following something else
MIN_IN_VIEW = 0.15  # of the box's area
MIN_SIDE = 4.0  # pixels
# Seconds in which the weight of a propagated box falls to 1/e. The oracle's boxes gain from averaging; a mask's blur.
MEMORY, MASK_MEMORY = 0.4, 0.15
BORDER = 3.0  # pixels within which an edge is the image's and not the object's
CUT_EDGE_WEIGHT = 0.02
OUTER_WEIGHT = 5.0  # of the oracle's boxes, which occlusion only ever shrinks. A mask's box is tight as it is.

_CELLS = np.dstack(np.meshgrid(*[(np.arange(GRID) + 0.5) / GRID] * 2)).reshape(-1, 2).astype(np.float32)


@dataclass(frozen=True)
class _Seeds:
    """All of a scene's detections, as arrays."""

    views: np.ndarray
    boxes: Boxes
    support: np.ndarray
    """(detections, cells): how much of each cell is the object."""
    descriptors: np.ndarray
    has_mask: np.ndarray


def propagate(scene: Scene, detections: list[Detection], seconds: float) -> list[Track]:
    """Make a track of each detection, for as long as flow can follow it, up to `seconds` each way."""
    if not detections:
        return []
    times = np.array([view.time for view in scene])
    starts = np.searchsorted(times, [detection.time for detection in detections])
    boxes = np.array([detection.box for detection in detections], float)
    support = np.zeros((len(boxes), GRID * GRID))
    for index in np.unique(starts):
        rows = np.flatnonzero(starts == index)
        support[rows] = _support([detections[row] for row in rows])
    has_mask = np.array([detection.mask is not None for detection in detections])
    seeds = _Seeds(starts, boxes, support, np.array([detection.descriptor for detection in detections]), has_mask)
    paths = [[(start, *box, 1.0)] for start, box in zip(starts, boxes, strict=True)]
    for step in (1, -1):
        _sweep(scene, seeds, step, seconds, paths)
    return [
        _track(detection, np.array(sorted(path)), times, scene[0].size)
        for detection, path in zip(detections, paths, strict=True)
    ]


def _sweep(scene: Scene, seeds: _Seeds, step: int, seconds: float, paths: list[list[tuple[float, ...]]]) -> None:
    """Go through the scene one way, adding (view, box, similarity) to the path of each detection still followed."""
    times = np.array([view.time for view in scene])
    boxes, alive, similarity = seeds.boxes.copy(), np.zeros(len(paths), bool), np.ones(len(paths))
    velocity = np.zeros_like(boxes)
    for index in range(len(scene))[::step][:-1]:
        view, ahead = scene[index], scene[index + step]
        alive = (alive | (seeds.views == index)) & (np.abs(ahead.time - times[seeds.views]) <= seconds + 1e-6)
        rows, flow = np.flatnonzero(alive), view.forward if step > 0 else view.backward
        if not len(rows) or flow is None:
            continue
        moved = _follow(boxes[rows] * view.shrink, seeds.support[rows], flow) / view.shrink
        scores = correlation(seeds.descriptors[rows], describe_boxes(ahead, moved))
        if (astray := seeds.has_mask[rows] & (scores < SEARCH_BELOW) & (similarity[rows] > GIVE_UP)).any():
            lost = rows[astray]
            expected = np.stack([moved[astray], boxes[lost] + velocity[lost]], 1)
            found = [
                search(scene[seeds.views[row]], seeds.boxes[row], ahead, near)
                for row, near in zip(lost, expected, strict=True)
            ]
            moved[astray], scores[astray] = _most_similar(np.hstack([expected, found]), seeds.descriptors[lost], ahead)
        if (masked := seeds.has_mask[rows]).any():
            pattern = pattern_correlation(seeds.descriptors[rows[masked]], describe_boxes(ahead, moved[masked]))
            scores[masked] = np.minimum(scores[masked], pattern + PATTERN_SLACK)
        velocity[rows] = moved - boxes[rows]
        visible = clip(moved, *view.size)
        similarity[rows] = np.minimum(similarity[rows], scores)
        boxes[rows] = moved
        alive[rows] = (
            (similarity[rows] > LOST)
            & (areas(visible) > MIN_IN_VIEW * areas(moved))
            & (sizes(visible).min(1) > MIN_SIDE)
        )
        for row in np.flatnonzero(alive):
            paths[row].append((index + step, *boxes[row], similarity[row]))


def _follow(boxes: Boxes, support: np.ndarray, flow: Flow) -> Boxes:
    """Move and scale each box as most of its object's points do: least squares, reweighted against outliers."""
    points = points_in(boxes, _CELLS)
    vectors = sample(flow.vectors, points - 0.5)
    offsets, arms = vectors[..., :2], points - centres(boxes)[:, None]
    x, y, (height, width, _) = points[..., 0], points[..., 1], flow.vectors.shape
    prior = support * (vectors[..., 2] + 0.05) * ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)) + 1e-9
    weights = prior
    for _ in range(4):
        shares = (weights / weights.sum(1, keepdims=True))[:, None]
        mean_arm, mean_offset = shares @ arms, shares @ offsets
        spread = shares @ (arms - mean_arm) ** 2 + 0.5
        together = shares @ ((arms - mean_arm) * (offsets - mean_offset))
        # Each axis leans on the growth that both share, so that a thin object's width follows its height.
        common = together.sum(-1, keepdims=True) / spread.sum(-1, keepdims=True)
        lean = 0.25 * spread.mean(-1, keepdims=True)
        growth = np.clip((together + lean * common) / (spread + lean), -0.3, 0.4)
        shift = mean_offset - growth * mean_arm
        misses = np.square(offsets - shift - growth * arms) @ np.ones(2)
        typical = shares[:, 0, None] @ np.sqrt(misses)[..., None]
        weights = prior / (1 + misses / (0.05 + typical[:, 0] ** 2)) ** 2
    centre, half = centres(boxes) + shift[:, 0], sizes(boxes) / 2 * (1 + growth[:, 0])
    return np.hstack([centre - half, centre + half])


def _most_similar(guesses: Boxes, wanted: np.ndarray, view: View) -> tuple[Boxes, np.ndarray]:
    count, each, _ = guesses.shape
    scores = correlation(np.repeat(wanted, each, 0), describe_boxes(view, guesses.reshape(-1, 4))).reshape(count, each)
    best = np.arange(count), scores.argmax(1)
    return guesses[best], scores[best]


def _support(detections: list[Detection]) -> np.ndarray:
    """Weigh each box's cells: by its mask, or else by its middle less any box that stands in front of it."""
    boxes = np.array([detection.box for detection in detections])
    points = points_in(boxes, _CELLS)[:, :, None]
    covered = ((points > boxes[:, :2]) & (points < boxes[:, 2:])).all(-1)
    detected = np.array([detection.from_oracle for detection in detections])
    hidden = (covered & (detected & (boxes[None, :, 3] > boxes[:, None, 3]))[:, None]).any(-1)
    support = np.exp(-np.square(_CELLS - 0.5).sum(1) / 0.15) * np.where(hidden, 0.05, 1)
    for row, detection in enumerate(detections):
        if detection.mask is not None:
            share = cv2.resize(detection.mask.astype(np.float32), (GRID, GRID), interpolation=cv2.INTER_AREA)
            support[row] = share.ravel() ** 2
    return support


def _track(detection: Detection, path: np.ndarray, times: np.ndarray, size: tuple[int, int]) -> Track:
    times, boxes, similarity = times[path[:, 0].astype(int)], clip(path[:, 1:5], *size), path[:, 5]
    memory = MEMORY if detection.from_oracle else MASK_MEMORY
    weights = similarity * np.exp(-np.abs(times - detection.time) / memory) / np.sqrt(1.005 - detection.score)
    # An edge that the image cut off says little once flow has moved it inwards.
    limits = np.array([0, 0, *size])
    uncovered = (np.abs(detection.box - limits) < BORDER) & (np.abs(boxes - limits) >= BORDER)
    weights = weights[:, None] * np.where(uncovered, CUT_EDGE_WEIGHT, 1)
    return Track((detection,), times, boxes, weights, similarity, OUTER_WEIGHT if detection.from_oracle else 1.0)
