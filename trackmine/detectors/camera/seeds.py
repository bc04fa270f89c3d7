"""Where seeds come from: a detector's surest detections, or the tracks of one category in a run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np

from trackmine.detectors.protocol import Detector, find_class
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import Boxes
from trackmine.schemas.recordings import Sequence
from trackmine.store.run import Run

SeedSource = Callable[[int, np.ndarray], tuple[Boxes, np.ndarray]]
"""From a frame's number and its picture, the class's boxes and their scores. Frames are asked about in order."""


class DetectorSeeds:
    def __init__(self, detector: Detector, wanted: str, name: str) -> None:
        self._detector = detector
        self.label = find_class(wanted, detector.classes, name)

    def detections(self, sequence: Sequence | None) -> AbstractContextManager[SeedSource]:
        return nullcontext(self._detect)

    def _detect(self, _: int, image: np.ndarray) -> tuple[Boxes, np.ndarray]:
        [found] = self._detector([image])
        found = found[found.labels == self.label]
        return found.boxes, found.scores


class RunSeeds:
    """A category is taken at its word, so each of its boxes has a score of 1 and is a seed."""

    def __init__(self, run: Run, wanted: str, sequences: Iterable[Sequence | None]) -> None:
        self._run = run
        categories = run.query("SELECT DISTINCT category FROM categories WHERE category IS NOT NULL")["category"]
        self.label = find_class(wanted, categories.to_pylist(), f"the run {run.root}")
        mined = set(run.query("SELECT fingerprint FROM sequences")["fingerprint"].to_pylist())
        for sequence in sequences:
            if sequence is None or sequence.fingerprint not in mined:
                raise TrackmineError(
                    f"{sequence.uri if sequence else 'a live stream'} was not mined into {run.root}, and a run can "
                    "seed only its own recordings; for others, `trackmine train` a model on it and give that as --seeds"
                )

    @contextmanager
    def detections(self, sequence: Sequence | None) -> Iterator[SeedSource]:
        with self._run.stream(
            """
            SELECT frame, x1, y1, x2, y2
            FROM observations JOIN categories USING (track_id) JOIN sequences USING (sequence)
            WHERE category = ? AND fingerprint = ? ORDER BY frame, track_id
            """,
            [self.label, sequence and sequence.fingerprint],
        ) as batches:
            rows = (tuple(row.values()) for batch in batches for row in batch.to_pylist())
            yield partial(_boxes_at, rows, [next(rows, None)])


def _boxes_at(rows: Iterator[tuple], ahead: list, number: int, _: np.ndarray) -> tuple[Boxes, np.ndarray]:
    """`ahead` holds the first row that has not been used."""
    boxes = []
    while ahead[0] and ahead[0][0] <= number:
        if ahead[0][0] == number:
            boxes.append(ahead[0][1:])
        ahead[0] = next(rows, None)
    return np.array(boxes).reshape(-1, 4), np.ones(len(boxes))
