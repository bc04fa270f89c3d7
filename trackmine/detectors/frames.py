"""Runs a detector over a recording's frames."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from trackmine.detectors.protocol import Detections, Detector
from trackmine.geometry.boxes import centres
from trackmine.geometry.shown_shape import scale_boxes
from trackmine.sources.source import Frame


def detect_in_frames(detector: Detector, frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray, Detections]]:
    """Yield each frame, its RGB image and its detections, less those whose centre the user's mask ignores.

    The detector sees square pixels, as in mining and training. The image and the boxes are in stored pixels.
    """
    for (size, shown), alike in groupby(frames, lambda frame: (frame.size, frame.shown_size)):
        while batch := list(islice(alike, detector.batch)):
            images = [frame.read(shown) for frame in batch]
            for frame, image, found in zip(batch, images, detector(images), strict=True):
                if shown != size:
                    image, found = frame.read(size), replace(found, boxes=scale_boxes(found.boxes, shown, size))
                yield frame, image, _outside_mask(frame, found)


def _outside_mask(frame: Frame, found: Detections) -> Detections:
    if frame.ignore is None:
        return found
    extent = np.array(frame.ignore.shape[::-1])
    columns, rows = (centres(found.boxes) / (frame.width, frame.height) * extent).astype(int).clip(0, extent - 1).T
    return found[~frame.ignore[rows, columns]]
