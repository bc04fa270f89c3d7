"""Runs a detector over a recording's frames."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import numpy as np

from trackmine.detectors.protocol import Detections, Detector
from trackmine.geometry.boxes import centres
from trackmine.sources.source import Frame


def detect_in_frames(detector: Detector, frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray, Detections]]:
    """Yield each frame, its RGB image and its detections, less those whose centre the user's mask ignores."""
    for size, alike in groupby(frames, lambda frame: (frame.width, frame.height)):
        while batch := list(islice(alike, detector.batch)):
            images = [frame.read(size) for frame in batch]
            for frame, image, found in zip(batch, images, detector(images), strict=True):
                yield frame, image, _outside_mask(frame, found)


def _outside_mask(frame: Frame, found: Detections) -> Detections:
    if frame.ignore is None:
        return found
    extent = np.array(frame.ignore.shape[::-1])
    columns, rows = (centres(found.boxes) / (frame.width, frame.height) * extent).astype(int).clip(0, extent - 1).T
    return found[~frame.ignore[rows, columns]]
