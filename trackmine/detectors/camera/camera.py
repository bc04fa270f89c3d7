"""One frame of self-learning: flow, the oracle when it is due, then the trackers."""

from collections.abc import Callable

import cv2
import numpy as np

from trackmine.detectors.camera.detector import PROPOSALS, VOTE_OVERLAP, AdaptedDetector
from trackmine.detectors.camera.ensemble import MATCH, MAX_OVERLAP, Ensemble
from trackmine.detectors.camera.features import CELL, CHANNELS, Features
from trackmine.detectors.camera.objective import RunningMean
from trackmine.detectors.camera.refinement import WindowSample, fit_refinement
from trackmine.detectors.camera.threshold import MIN_DETECTION, PastScores
from trackmine.detectors.camera.windows import CellMap, count_shapes, distinct, feature_length, window_shapes
from trackmine.geometry.boxes import Boxes, centres, iou_matrix, points_in, sizes
from trackmine.schemas.settings.detection import LearningSettings

# The middle of a box is the object; its rim is often background.
PLACES = np.stack(np.meshgrid(np.linspace(0.25, 0.75, 5), np.linspace(0.15, 0.75, 5)), -1).reshape(-1, 2)
FLOW = {"winSize": (15, 15), "maxLevel": 4}
MAX_GROWTH = 1.25  # in one frame
MIN_SIDE = 0.5  # cells; nothing can be learnt from a thinner box
UNTRACKED_DOUBT = 2.0  # one detection says less than a track, so a bystander's 1 - score counts this many times


def propagate(boxes: Boxes, before: np.ndarray, after: np.ndarray) -> Boxes:
    """Median flow: move and scale each box with the half of its points that flow best leads back home.

    Boxes are in pixels of the two grey images.
    """
    if not len(boxes):
        return boxes
    start = points_in(boxes, PLACES).reshape(-1, 2).astype(np.float32)
    there = cv2.calcOpticalFlowPyrLK(before, after, start, None, **FLOW)[0]
    back = cv2.calcOpticalFlowPyrLK(after, before, there, None, **FLOW)[0]
    misses = np.linalg.norm(back - start, axis=1).reshape(len(boxes), -1)
    trusted = misses.argsort(1)[:, : len(PLACES) // 2, None]
    start, there = (np.take_along_axis(points.reshape(len(boxes), -1, 2), trusted, 1) for points in (start, there))
    growth = np.median(_distances(there) / _distances(start), 1).clip(1 / MAX_GROWTH, MAX_GROWTH)[:, None]
    middles = np.median(there - growth[:, None] * (start - centres(boxes)[:, None]), 1)
    return np.tile(middles, 2) + growth * (boxes - np.tile(centres(boxes), 2))


def _distances(points: np.ndarray) -> np.ndarray:
    """(boxes, pairs): between every two of a box's points."""
    first, second = np.triu_indices(points.shape[1], 1)
    return np.linalg.norm(points[:, first] - points[:, second], axis=2)


Detect = Callable[[], tuple[Boxes, np.ndarray]]
"""Asks the oracle about the present frame: boxes of the class in its pixels, and their scores."""


class Camera:
    def __init__(self, label: str, settings: LearningSettings, features: Features) -> None:
        self.label, self.settings, self.features = label, settings, features
        self.ensemble = Ensemble(settings, RunningMean(np.zeros(feature_length(CHANNELS))))
        self.past = PastScores.at_first(settings)
        self.shape_counts = count_shapes(np.zeros((0, 4)))
        self.sample = WindowSample.empty(feature_length(CHANNELS))
        self.bystanders = np.zeros((0, 5))
        """The oracle's latest confident boxes and their scores. Flow propagates them, and none is a negative."""
        self.frames = self.seeds = 0
        self._grey: np.ndarray | None = None

    @property
    def has_learnt(self) -> bool:
        return self.ensemble.mean.count > 0

    @property
    def _trusted(self) -> float:
        return self.past.trusted(self.settings.seed_share)

    @property
    def _confidences(self) -> np.ndarray:
        """The confidence in each bystander."""
        return 1 - UNTRACKED_DOUBT * (1 - self.bystanders[:, 4])

    def cut(self) -> None:
        """The next frame does not follow from the last."""
        self.ensemble.instances, self.bystanders = [], self.bystanders[:0]

    def recall(self, image: np.ndarray) -> None:
        """Show a camera that was read from disk the last frame that it saw."""
        self._grey = cv2.cvtColor(self.features.resize(image)[0], cv2.COLOR_RGB2GRAY)

    def learn_from(self, image: np.ndarray, detect: Detect) -> None:
        resized, to_cells = self.features.resize(image)
        self._follow(cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY))
        seeds, scores = np.zeros((0, 4)), np.zeros(0)
        if is_keyframe := self.frames % self.settings.oracle_every == 0:
            boxes, scores = detect()
            seeds, scores = self._consult(boxes * to_cells, scores.astype(np.float64))
        random = np.random.default_rng(self.frames)  # so that a resumed pass draws what an unbroken one would
        self.frames += 1
        # Past the paper, each keyframe teaches, even with nothing tracked: an empty scene is the best of negatives.
        reviews = is_keyframe and self.settings.refine and self.has_learnt
        if not (len(seeds) or self.ensemble.instances or reviews):
            return
        if not self.features.fitted:
            self.features.fit(resized, seeds)
        cells, ignored = self.features.cells(resized), self.bystanders[:, :4]
        for seed, score in zip(seeds, scores, strict=True):
            self.seeds += self.ensemble.enrol(cells, seed, score, np.vstack([seeds, ignored]), random)
        detected = ignored[self._confidences >= self._trusted] if reviews else ignored[:0]
        self.shape_counts += count_shapes(np.unique(np.vstack([seeds, detected]), axis=0))
        shapes = window_shapes(self.shape_counts)
        self.ensemble.learn(cells, shapes, ignored)
        if self.settings.refine and (self.ensemble.instances or reviews):
            proposals, _ = cells.peaks(self.ensemble.mean.model.astype(np.float32), shapes, PROPOSALS)
            if reviews and self.settings.joint:
                self._redetect(cells, proposals, random)
            self._sample_windows(cells, proposals, random)

    def detector(self) -> AdaptedDetector:
        mean, shapes = self.ensemble.mean.model.astype(np.float32), window_shapes(self.shape_counts)
        if not self.settings.refine:
            return AdaptedDetector(self.label, self.features, mean, shapes, None)
        refinement = fit_refinement(self.sample, mean, self._trusted)
        return AdaptedDetector(self.label, self.features, mean, shapes, refinement, VOTE_OVERLAP)

    def _follow(self, grey: np.ndarray) -> None:
        if self._grey is None or self._grey.shape != grey.shape:
            self.cut()
        else:
            moved = propagate(np.vstack([self.bystanders[:, :4], self.ensemble.boxes]) * CELL, self._grey, grey) / CELL
            self.bystanders[:, :4] = moved[: len(self.bystanders)]
            for instance, box in zip(self.ensemble.instances, moved[len(self.bystanders) :], strict=True):
                instance.box = box
        self._grey = grey

    def _consult(self, boxes: Boxes, scores: np.ndarray) -> tuple[Boxes, np.ndarray]:
        """The seeds among the oracle's detections, best first."""
        order = np.argsort(-scores)
        order = order[(scores[order] >= MIN_DETECTION) & (sizes(boxes[order]).min(1) >= MIN_SIDE)]
        boxes, scores = boxes[order], scores[order]
        confident = scores >= self.settings.min_seed_score
        is_seed = confident & (scores >= self.past.threshold(self.settings.seed_share))
        self.past.add(scores)
        if self.settings.refine:
            self.ensemble.correct(boxes, scores, self._trusted)
            self.bystanders = np.column_stack([boxes, scores])[confident]
        return boxes[is_seed], scores[is_seed]

    def _redetect(self, cells: CellMap, proposals: Boxes, random: np.random.Generator) -> None:
        """Past the paper: track what the mean ranks above all of its false alarms, if the oracle trusts it too."""
        ignored = self.bystanders[:, :4]
        for overlaps in iou_matrix(proposals[distinct(proposals, MAX_OVERLAP)], ignored):
            if overlaps.max(initial=0) < MATCH:
                return
            if (score := self.bystanders[overlaps.argmax(), 4]) >= self._trusted:
                self.ensemble.enrol(cells, ignored[overlaps.argmax()].copy(), score, ignored, random)

    def _sample_windows(self, cells: CellMap, proposals: Boxes, random: np.random.Generator) -> None:
        others = iou_matrix(self.bystanders[:, :4], self.ensemble.boxes).max(1, initial=0) < MATCH
        objects = np.vstack([self.ensemble.boxes, self.bystanders[others, :4]])
        tracked = [-np.inf if each.doubts else each.confidence for each in self.ensemble.instances]
        self.sample.offer(cells, proposals, objects, np.concatenate([tracked, self._confidences[others]]), random)
