"""Propagates detections from their keyframes to the frames around them, by optical flow."""

import cv2
import numpy as np

from trackmine.geometry.box_motion import CELLS, GRID, MIDDLE, move_boxes
from trackmine.geometry.boxes import Boxes, areas, clip, points_in, sizes
from trackmine.geometry.flow import Flow
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.appearance import correlation, describe_boxes, pattern_correlation
from trackmine.tracking.scenes import Scene, View
from trackmine.tracking.template_search import search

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


class Propagation:
    """Some detections' boxes, as they go from view to view. Each array has a row for each detection."""

    def __init__(self, detections: list[Detection], sources: list[View]) -> None:
        """`sources` are the views that the detections are on."""
        self._sources, self._seeds = sources, np.array([detection.box for detection in detections], float)
        self._descriptors = np.array([detection.descriptor for detection in detections])
        self._has_mask = np.array([detection.mask is not None for detection in detections])
        self._support, times = np.zeros((len(detections), len(CELLS))), np.array([view.time for view in sources])
        for time in np.unique(times):
            rows = np.flatnonzero(times == time)
            self._support[rows] = _support([detections[row] for row in rows])
        self._velocity, self.boxes = np.zeros_like(self._seeds), self._seeds.copy()
        self.similarity = np.ones(len(detections))
        """The lowest correlation so far of each box with its detection."""

    def advance(self, rows: np.ndarray, flow: Flow, ahead: View) -> np.ndarray:
        """Move some of the boxes along the flow to the next view, and tell which of those are still followed."""
        boxes, descriptors, masked = self.boxes[rows], self._descriptors[rows], self._has_mask[rows]
        moved = move_boxes(boxes, flow, ahead.size, self._support[rows])
        seen = describe_boxes(ahead, moved)
        scores = correlation(descriptors, seen)
        if (astray := masked & (scores < SEARCH_BELOW) & (self.similarity[rows] > GIVE_UP)).any():
            expected = np.stack([moved, boxes + self._velocity[rows]], 1)[astray]
            found = [
                search(self._sources[row], self._seeds[row], ahead, near)
                for row, near in zip(rows[astray], expected, strict=True)
            ]
            guesses = np.hstack([expected, found])
            moved[astray], seen[astray], scores[astray] = _most_similar(guesses, descriptors[astray], ahead)
        if masked.any():
            pattern = pattern_correlation(descriptors[masked], seen[masked])
            scores[masked] = np.minimum(scores[masked], pattern + PATTERN_SLACK)
        self._velocity[rows], self.boxes[rows] = moved - boxes, moved
        self.similarity[rows] = np.minimum(self.similarity[rows], scores)
        visible = clip(moved, *ahead.size)
        in_view = (areas(visible) > MIN_IN_VIEW * areas(moved)) & (sizes(visible).min(1) > MIN_SIDE)
        return in_view & (self.similarity[rows] > LOST)


def propagate(scene: Scene, detections: list[Detection], seconds: float) -> list[Track]:
    """Make a track of each detection, for as long as flow can follow it, up to `seconds` each way."""
    if not detections:
        return []
    times = np.array([view.time for view in scene])
    starts = np.searchsorted(times, [detection.time for detection in detections])
    paths = [[(start, *detection.box, 1.0)] for start, detection in zip(starts, detections, strict=True)]
    for step in (1, -1):
        moving, alive = Propagation(detections, [scene[start] for start in starts]), np.zeros(len(paths), bool)
        for index in range(len(scene))[::step][:-1]:
            flow, ahead = scene[index].forward if step > 0 else scene[index].backward, scene[index + step]
            alive = (alive | (starts == index)) & (np.abs(ahead.time - times[starts]) <= seconds + 1e-6)
            if flow is not None and len(rows := np.flatnonzero(alive)):
                alive[rows] = moving.advance(rows, flow, ahead)
                for row in np.flatnonzero(alive):
                    paths[row].append((index + step, *moving.boxes[row], moving.similarity[row]))
    return [
        _track(detection, np.array(sorted(path)), times, scene[0].size)
        for detection, path in zip(detections, paths, strict=True)
    ]


def _most_similar(guesses: Boxes, wanted: np.ndarray, view: View) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """Give the best of each row's guesses, its descriptor and its correlation."""
    count, each, _ = guesses.shape
    seen = describe_boxes(view, guesses.reshape(-1, 4))
    scores = correlation(np.repeat(wanted, each, 0), seen).reshape(count, each)
    best = np.arange(count), scores.argmax(1)
    return guesses[best], seen.reshape(count, each, -1, 3)[best], scores[best]


def _support(detections: list[Detection]) -> np.ndarray:
    """Weigh each box's cells: by its mask, or else by its middle less any box that stands in front of it."""
    boxes = np.array([detection.box for detection in detections])
    detected = boxes[[detection.from_oracle for detection in detections]]
    (x, y), (left, top, right, bottom) = np.split(points_in(boxes, CELLS), 2, -1), detected.T
    hidden = ((x > left) & (x < right) & (y > top) & (y < bottom) & (bottom > boxes[:, None, 3:])).any(-1)
    support = MIDDLE * np.where(hidden, 0.05, 1)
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
