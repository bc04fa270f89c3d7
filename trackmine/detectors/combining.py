"""Detectors made of others."""

from collections.abc import Sequence

import numpy as np

from trackmine.detectors.protocol import Detections, Detector, find_class


class SideBySide:
    """Several detectors as one. Each class is reported by the last of them that has it."""

    def __init__(self, parts: Sequence[Detector]) -> None:
        owners = {name: (part, index) for part in parts for index, name in enumerate(part.classes)}
        self.classes, self.batch = list(owners), min(part.batch for part in parts)
        self.thresholds = np.array([part.thresholds[index] for part, index in owners.values()])
        self._parts = [(part, np.array([owners[name][0] is not part for name in part.classes])) for part in parts]

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        found = ([each.without(ceded) for each in part(images)] for part, ceded in self._parts)
        return [Detections.joined(own, self.classes) for own in zip(*found, strict=True)]

    def parts_for(self, classes: Sequence[str]) -> Detector:
        """The same, less the parts that report none of `classes`."""
        return SideBySide([part for part, ceded in self._parts if (np.isin(part.classes, classes) & ~ceded).any()])


class OnlyClasses:
    """A detector's boxes of some of its classes. A part of it that has none of them is not run."""

    def __init__(self, detector: Detector, wanted: Sequence[str], model: str) -> None:
        self._wanted = [find_class(name, detector.classes, model) for name in wanted]
        self._detector = detector.parts_for(self._wanted) if isinstance(detector, SideBySide) else detector
        self.classes, self.thresholds, self.batch = self._detector.classes, self._detector.thresholds, detector.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return [found[np.isin(found.labels, self._wanted)] for found in self._detector(images)]
