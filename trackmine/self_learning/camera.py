"""One frame of self-learning: flow, the oracle when it is due, then the trackers."""

from collections.abc import Callable

import cv2
import numpy as np

from trackmine.geometry.boxes import Boxes, iou_matrix, sizes
from trackmine.schemas.settings.self_learning import LearningSettings
from trackmine.self_learning.detector import PROPOSALS, AdaptedDetector
from trackmine.self_learning.ensemble import MATCH, Ensemble
from trackmine.self_learning.features import CELL, CHANNELS, Features
from trackmine.self_learning.motion import carry
from trackmine.self_learning.objective import RunningMean
from trackmine.self_learning.refinement import WindowSample, fit_refinement
from trackmine.self_learning.shapes import count_shapes, window_shapes
from trackmine.self_learning.threshold import MIN_DETECTION, PastScores
from trackmine.self_learning.windows import CellMap, feature_length

MIN_SIDE = 0.5  # cells; nothing can be learnt from a thinner box
UNTRACKED_DOUBT = 2.0  # one sighting says less than a track, so a bystander's 1 - score counts this many times

Look = Callable[[], tuple[Boxes, np.ndarray]]
"""Asks the oracle about the present frame: boxes of the class in its pixels, and their scores."""


class Camera:
    def __init__(self, label: str, settings: LearningSettings, features: Features) -> None:
        self.label, self.settings, self.features = label, settings, features
        self.ensemble = Ensemble(settings, RunningMean(np.zeros(feature_length(CHANNELS))))
        self.past = PastScores()
        self.shape_counts = count_shapes(np.zeros((0, 4)))
        self.sample = WindowSample.empty(feature_length(CHANNELS))
        self.bystanders = np.zeros((0, 5))
        """The oracle's latest confident boxes and their scores. Flow carries them, and none is used as a negative."""
        self.frames = self.seeds = 0
        self._grey: np.ndarray | None = None

    @property
    def has_learnt(self) -> bool:
        return self.ensemble.mean.count > 0

    def cut(self) -> None:
        """The next frame does not follow from the last."""
        self.ensemble.instances, self.bystanders = [], self.bystanders[:0]

    def recall(self, image: np.ndarray) -> None:
        """Show a camera that was read from disk the last frame that it watched."""
        self._grey = cv2.cvtColor(self.features.resize(image)[0], cv2.COLOR_RGB2GRAY)

    def watch(self, image: np.ndarray, look: Look) -> None:
        resized, to_cells = self.features.resize(image)
        self._follow(cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY))
        seeds, scores = np.zeros((0, 4)), np.zeros(0)
        if self.frames % self.settings.oracle_every == 0:
            boxes, scores = look()
            seeds, scores = self._consult(boxes * to_cells, scores.astype(np.float64))
        chance = np.random.default_rng(self.frames)  # so that a resumed pass draws what an unbroken one would
        self.frames += 1
        if not (len(seeds) or self.ensemble.instances):
            return
        if not self.features.fitted:
            self.features.fit(resized, seeds)
        cells, spared = self.features.cells(resized), self.bystanders[:, :4]
        for seed, score in zip(seeds, scores, strict=True):
            self.seeds += self.ensemble.enrol(cells, seed, score, np.vstack([seeds, spared]), chance)
        self.shape_counts += count_shapes(seeds)
        self.ensemble.learn(cells, window_shapes(self.shape_counts), spared)
        if self.settings.refine and self.ensemble.instances:
            self._sample_windows(cells, chance)

    def detector(self) -> AdaptedDetector:
        mean, refinement = self.ensemble.mean.model.astype(np.float32), None
        if self.settings.refine:
            refinement = fit_refinement(self.sample, mean, self.past.trusted(self.settings.seed_share))
        return AdaptedDetector(self.label, self.features, mean, window_shapes(self.shape_counts), refinement)

    def _follow(self, grey: np.ndarray) -> None:
        if self._grey is None or self._grey.shape != grey.shape:
            self.cut()
        else:
            moved = carry(np.vstack([self.bystanders[:, :4], self.ensemble.boxes]) * CELL, self._grey, grey) / CELL
            self.bystanders[:, :4] = moved[: len(self.bystanders)]
            for instance, box in zip(self.ensemble.instances, moved[len(self.bystanders) :], strict=True):
                instance.box = box
        self._grey = grey

    def _consult(self, boxes: Boxes, scores: np.ndarray) -> tuple[Boxes, np.ndarray]:
        """The seeds among the oracle's answers, best first."""
        order = np.argsort(-scores)
        order = order[(scores[order] >= MIN_DETECTION) & (sizes(boxes[order]).min(1) >= MIN_SIDE)]
        boxes, scores = boxes[order], scores[order]
        confident = scores >= self.settings.min_seed_score
        is_seed = confident & (scores >= self.past.threshold(self.settings.seed_share))
        self.past.add(scores)
        if self.settings.refine:
            self.ensemble.correct(boxes, scores, self.past.trusted(self.settings.seed_share))
            self.bystanders = np.column_stack([boxes, scores])[confident]
        return boxes[is_seed], scores[is_seed]

    def _sample_windows(self, cells: CellMap, chance: np.random.Generator) -> None:
        others = self.bystanders[iou_matrix(self.bystanders[:, :4], self.ensemble.boxes).max(1) < MATCH]
        tracked = [0.0 if each.doubts else each.confidence for each in self.ensemble.instances]
        confidences = np.concatenate([tracked, 1 - UNTRACKED_DOUBT * (1 - others[:, 4])])
        mean = self.ensemble.mean.model.astype(np.float32)
        proposals, _ = cells.peaks(mean, window_shapes(self.shape_counts), PROPOSALS)
        self.sample.offer(cells, proposals, np.vstack([self.ensemble.boxes, others[:, :4]]), confidences, chance)
