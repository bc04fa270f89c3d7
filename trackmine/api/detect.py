"""Run a detector over recordings."""

import os
from collections.abc import Callable
from collections.abc import Sequence as Several
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from trackmine.cores import usable_threads
from trackmine.detectors.combining import OnlyClasses
from trackmine.detectors.decoding import decoding_apart, frames_apart
from trackmine.detectors.frames import detect_in_frames
from trackmine.detectors.protocol import Detections, Detector, Resolution
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.detection import DetectionSettings
from trackmine.schemas.tables import DETECTIONS
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.sources.source import Frame
from trackmine.store.detections import detections_writer

_GROUP_FRAMES = 1000  # in a row group, and so in memory


@dataclass(frozen=True)
class Detected:
    out: Location
    frames: int
    boxes: int
    problems: list[Problem]


def detect(
    model: PathOrUrl,
    inputs: PathOrUrl | Several[PathOrUrl],
    out: PathOrUrl,
    *,
    classes: str | Several[str] = (),
    video: PathOrUrl | None = None,
    progress: Callable[[float, int], None] | None = None,
    **settings: Any,
) -> Detected:
    """Write every frame's boxes to a Parquet file. `model` is a model folder, a hub id or `oracle`.

    `classes` limits them to some classes.
    A bad file does not raise: the rest is done, and the result's `problems` names it.
    """
    chosen, file = DetectionSettings.parse(settings), Location.of(out)
    paths = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    sequences, problems = find_sequences(paths, chosen)
    expected, frames, boxes, pending = sum(sequence.expected_frames for sequence in sequences), 0, 0, []
    with decoding_apart(), ExitStack() as stack:
        writer, draw = stack.enter_context(detections_writer(file)), None
        if video is not None:
            from trackmine.report.video import detection_video

            draw = stack.enter_context(detection_video(Location.of(video)))
        detector = _open(model, classes, chosen)
        for sequence in sequences:
            decoded = frames_apart(partial(read_sequence, sequence), sequence.uri, problems)
            for frame, _, found in detect_in_frames(detector, decoded):
                pending.append(_rows(sequence, frame, found[found.scores >= chosen.min_score]))
                frames, boxes = frames + 1, boxes + len(pending[-1])
                if len(pending) == _GROUP_FRAMES:
                    writer.write_table(pa.concat_tables(pending))
                    pending.clear()
                if draw:
                    draw(frame, _sure(found, detector, chosen.draw_score))
                if progress:
                    progress(frames, max(frames, expected))
        writer.write_table(pa.concat_tables([DETECTIONS.empty_table(), *pending]))
    return Detected(file, frames, boxes, problems)


class LoadedDetector:
    """Call it with one frame, as RGB bytes or a Pillow image, for the `boxes`, `scores` and `labels` in it."""

    def __init__(self, detector: Detector, min_score: float | None) -> None:
        self._detector, self._min_score = detector, min_score
        self.thresholds = dict(zip(detector.classes, detector.thresholds.tolist(), strict=True))
        self.classes = detector.classes

    def __call__(self, image: np.ndarray | Image.Image) -> Detections:
        pixels = np.asarray(image.convert("RGB") if isinstance(image, Image.Image) else image)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise TrackmineError(f"an image is uint8 of shape (height, width, 3), not {pixels.dtype} {pixels.shape}")
        found = _sure(self._detector([np.ascontiguousarray(pixels)])[0], self._detector, self._min_score)
        return found[np.argsort(-found.scores, kind="stable")]


def load_detector(model: PathOrUrl, *, classes: str | Several[str] = (), **settings: Any) -> LoadedDetector:
    """Load any model that `detect` runs. Without `min_score`, it gives the boxes that pass their class's threshold."""
    chosen = DetectionSettings.parse(settings)
    return LoadedDetector(_open(model, classes, chosen), chosen.min_score if "min_score" in settings else None)


def _open(model: PathOrUrl, classes: str | Several[str], settings: DetectionSettings) -> Detector:
    engine = Engine.choose(settings, usable_threads())
    detector = open_detector(find_detector(model), engine, Resolution(settings.enlarge))
    return (
        OnlyClasses(detector, [classes] if isinstance(classes, str) else classes, os.fspath(model))
        if classes
        else detector
    )


def _sure(found: Detections, detector: Detector, min_score: float | None) -> Detections:
    return found[
        found.scores >= (detector.thresholds[found.probabilities.argmax(1)] if min_score is None else min_score)
    ]


def _rows(sequence: Sequence, frame: Frame, found: Detections) -> pa.Table:
    count = len(found.scores)
    columns = [[sequence.name] * count, [frame.number] * count, found.labels.tolist(), found.scores, *found.boxes.T]
    return pa.table([*columns, [frame.file] * count], names=DETECTIONS.names).cast(DETECTIONS)
