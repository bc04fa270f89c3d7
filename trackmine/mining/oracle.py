"""The oracle: any detector, as the tracker's source of the classes that are already known."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from trackmine.detectors.detr.detector import DetrDetector
from trackmine.detectors.protocol import Detections, Detector, Resolution
from trackmine.detectors.registry import open_detector
from trackmine.errors import TrackmineError
from trackmine.geometry.sizes import InputSize
from trackmine.inference.engine import Engine
from trackmine.inference.weights import Weights
from trackmine.mining.changes import Changes, find_changes
from trackmine.mining.mosaics import Mosaics, Tile
from trackmine.schemas.settings.mining import TRUSTED, MiningSettings
from trackmine.tracking.scenes import View

_WEAK = 0.2  # what half of a class's threshold is worth
_SUREST = 0.9999
_COMPARED = 3  # views. Against one alone, the place that an object has left would be new as well.
_MOSAIC = 384  # pixels on a side
_CLEAR_LENGTH = 112  # pixels of its input, from which a detector finds an object as well as it would a larger one
_SQUEEZE = 0.6  # of its scale, to which a region may be shrunk to fit a mosaic


class Oracle:
    """Hides the classes that the user asked it to, and puts a detector's scores on the tracker's scale.

    `min_detection` and `min_label`, where given, mean the detector's own scores. Labels are decided long after the
    detector has run, so with `min_label` its scores are left as they are.
    """

    def __init__(self, weights: Weights, engine: Engine, settings: MiningSettings) -> None:
        self._open = lambda pixels: open_detector(weights, engine, Resolution(pixels=pixels))
        self._pixels, self._detector = settings.oracle_pixels, self._open(settings.oracle_pixels)
        self.classes, self.batch = self._detector.classes, self._detector.batch
        if absent := sorted(set(settings.hide_class) - set(self.classes)):
            nearest = ", ".join(difflib.get_close_matches(absent[0], self.classes, cutoff=0))
            raise TrackmineError(f"{weights.version.id} has no class {absent[0]!r}; the nearest are {nearest}")
        self._hidden = np.isin(self.classes, settings.hide_class)
        thresholds = self._detector.thresholds
        self._stretched_from = np.full(len(thresholds), TRUSTED) if settings.min_label else thresholds
        least = np.full(len(thresholds), settings.min_detection) if settings.min_detection else thresholds
        self._least = _stretched(least[None], self._stretched_from)[0]
        self.min_detection = float(self._least.min())
        """The lowest objectness, as this gives it, of a detection that may be part of a track."""

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in one or more RGB images of one size."""
        return list(map(self._on_scale, self._detector(images)))

    def in_changes(self, views: Sequence[View], seen: Sequence[tuple[View, Detections]]) -> list[Detections | None]:
        """Detect only where views differ from some of the same still camera, in which the detections are known.

        The regions are packed into small mosaics, at the scale that their objects need. A view gets None if it would
        cost about as much as the whole picture.
        """
        if not (isinstance(self._detector, DetrDetector) and self._detector.takes_any_size):
            return [None] * len(views)
        nearest = (sorted(seen, key=lambda pair: abs(pair[0].time - view.time))[:_COMPARED] for view in views)
        changes = [find_changes(view, own, self.min_detection) for view, own in zip(views, nearest, strict=True)]
        tiles = [self._tiles(view, own) for view, own in zip(views, changes, strict=True)]
        mosaics = Mosaics([tile for own in tiles for tile in own or ()], _MOSAIC)
        found = self._mosaic_detector(mosaics.images) if mosaics.images else []
        unpacked = iter(mosaics.unpacked(list(map(self._on_scale, found))))
        return [
            None if own is None else Detections.joined([*islice(unpacked, len(own)), each.repeated], self.classes)
            for own, each in zip(tiles, changes, strict=True)
        ]

    def _tiles(self, view: View, changes: Changes) -> list[Tile] | None:
        whole = InputSize(pixels=self._pixels)(*view.size)
        scale = min(whole[0] / view.size[0], _CLEAR_LENGTH / max(changes.length, 1))
        tiles = [Tile(view.image, region, scale) for region in changes.regions]
        tiles = [replace(each, scale=scale * min(1, _MOSAIC / each.size.max())) for each in tiles]
        fit = all(each.scale >= _SQUEEZE * scale for each in tiles)
        return tiles if fit and sum(each.size.prod() for each in tiles) < math.prod(whole) / 2 else None

    @cached_property
    def _mosaic_detector(self) -> Detector:
        return self._open(_MOSAIC**2)

    def _on_scale(self, found: Detections) -> Detections:
        return self._demoted(calibrated(found.without(self._hidden), self._stretched_from))

    def _demoted(self, found: Detections) -> Detections:
        """Put under `min_detection` what is too weak for its own class."""
        weak = found.objectness < self._least[found.probabilities.argmax(1)]
        ceiling = np.where(weak, self.min_detection - 1e-6, 1).astype(found.objectness.dtype)
        return replace(found, objectness=np.minimum(found.objectness, ceiling))


def calibrated(found: Detections, thresholds: np.ndarray) -> Detections:
    """Stretch each class's scores so that its own threshold becomes `TRUSTED`.

    Sigmoids score each class alone, and the tracker takes a box's classes to be rivals. So they share its objectness
    by their odds, as under a softmax.
    """
    if not (moved := (found.probabilities[:, thresholds != TRUSTED] > 0).any(1)).any():
        return found
    stretched = _stretched(found.probabilities[moved], thresholds)
    odds, best = stretched / (1 - stretched.clip(max=_SUREST)), stretched.max(1)
    probabilities, objectness = found.probabilities.copy(), found.objectness.copy()
    probabilities[moved] = best[:, None] * odds / odds.sum(1, keepdims=True)
    objectness[moved] = (objectness[moved] + best - found.scores[moved]).clip(0, 1)
    return replace(found, probabilities=probabilities, objectness=objectness)


def _stretched(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(boxes, classes), piecewise linear in each class."""
    stretched = scores.astype(float)
    for index in np.flatnonzero(thresholds != TRUSTED):
        knots = (0, thresholds[index] / 2, thresholds[index], 1)
        stretched[:, index] = np.interp(scores[:, index], knots, (0, _WEAK, TRUSTED, 1))
    return stretched
