"""The oracle: any detector, as the tracker's source of the classes that are already known."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trackmine.detectors.protocol import Detections, Resolution
from trackmine.detectors.registry import open_detector
from trackmine.errors import TrackmineError
from trackmine.inference.engine import Engine
from trackmine.inference.weights import Weights
from trackmine.schemas.settings.mining import MiningSettings

TRUSTED = 0.95  # the score that the tracker's default thresholds ask of a detection
_WEAK = 0.2  # what half of a class's threshold is worth


class Oracle:
    """Hides the classes that the user asked it to, and puts every detector's scores on the tracker's scale."""

    def __init__(self, weights: Weights, engine: Engine, settings: MiningSettings) -> None:
        self._detector = open_detector(weights, engine, Resolution(pixels=settings.oracle_pixels))
        self.classes, self.batch = self._detector.classes, self._detector.batch
        if strangers := sorted(set(settings.hide_class) - set(self.classes)):
            nearest = ", ".join(difflib.get_close_matches(strangers[0], self.classes, cutoff=0))
            raise TrackmineError(f"{weights.version.id} has no class {strangers[0]!r}; the nearest are {nearest}")
        self._hidden = np.isin(self.classes, settings.hide_class)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in one or more RGB images of one size."""
        return [calibrated(found.without(self._hidden), self._detector.thresholds) for found in self._detector(images)]


def calibrated(found: Detections, thresholds: np.ndarray) -> Detections:
    """Stretch each class's scores so that its own threshold becomes `TRUSTED`."""
    probabilities = found.probabilities.copy()
    for index in np.flatnonzero(thresholds != TRUSTED):
        knots = (0, thresholds[index] / 2, thresholds[index], 1)
        probabilities[:, index] = np.interp(probabilities[:, index], knots, (0, _WEAK, TRUSTED, 1))
    gain = probabilities.max(1) - found.scores
    return replace(found, probabilities=probabilities, objectness=(found.objectness + gain).clip(0, 1))
