"""Where seeds come from: a detector's detections, or the tracks of some categories in a run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np

from trackmine.detectors.protocol import Detections, Detector, find_class
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import iou_matrix
from trackmine.geometry.shown_shape import scale_boxes
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.detection import SEED_SCORE
from trackmine.store.run import Run

SeedSource = Callable[[int, np.ndarray], Detections]
"""From a frame's number and its picture, the wanted classes' boxes on that. Frames are asked about in order."""

SAME_OBJECT = 0.3  # IoU of a mined box, which may be loose, with a detection


class DetectorSeeds:
    def __init__(self, detector: Detector, wanted: Iterable[str], name: str) -> None:
        self._detector = detector
        self.labels = _spelt(wanted, detector.classes, name)
        own = detector.thresholds[[detector.classes.index(label) for label in self.labels]]
        self.scores = np.minimum(own, SEED_SCORE)
        """For each class, the lowest score of a seed unless the user sets one."""

    def detections(self, sequence: Sequence | None) -> AbstractContextManager[SeedSource]:
        return nullcontext(self.detect)

    def detect(self, _: int, image: np.ndarray) -> Detections:
        [found] = self._detector([image])
        return Detections.joined([found[np.isin(found.labels, self.labels)]], self.labels)


class RunSeeds:
    """A category is taken at its word, so each of its boxes has a score of 1 and is a seed."""

    def __init__(self, run: Run, wanted: Iterable[str], sequences: Iterable[Sequence | None]) -> None:
        self.run = run
        categories = run.query("SELECT DISTINCT category FROM categories WHERE category IS NOT NULL")["category"]
        self.labels = _spelt(wanted, categories.to_pylist(), f"the run {run.root}")
        self.scores = np.full(len(self.labels), SEED_SCORE)
        self._teacher: DetectorSeeds | None = None
        mined = set(run.query("SELECT fingerprint FROM sequences")["fingerprint"].to_pylist())
        for sequence in sequences:
            if sequence is None or sequence.fingerprint not in mined:
                raise TrackmineError(
                    f"{sequence.uri if sequence else 'a live stream'} was not mined into {run.root}, and a run can "
                    "seed only its own recordings; for others, `trackmine train` a model on it and give that as --seeds"
                )

    @property
    def named(self) -> list[str]:
        """The classes that the user named. Most of their objects have no track."""
        names = self.run.query("SELECT DISTINCT category FROM categories WHERE source = 'user' AND name IS NOT NULL")
        return [label for label in self.labels if label in names["category"].to_pylist()]

    def complete_with(self, detector: Detector) -> None:
        """Add the objects that a detector of the named classes finds, which would otherwise be background."""
        if known := [label for label in self.named if label in detector.classes]:
            self._teacher = DetectorSeeds(detector, known, "the run's detector")
            self.scores[[self.labels.index(label) for label in known]] = self._teacher.scores

    @contextmanager
    def detections(self, sequence: Sequence | None) -> Iterator[SeedSource]:
        with self.run.stream(
            """
            SELECT frame, list_position(?, category) - 1 AS place, x1, y1, x2, y2, width, height
            FROM observations JOIN categories USING (track_id) JOIN sequences USING (sequence)
            JOIN frames USING (sequence, frame)
            WHERE place >= 0 AND fingerprint = ? ORDER BY frame, track_id
            """,
            [self.labels, sequence and sequence.fingerprint],
        ) as batches:
            rows = (tuple(row.values()) for batch in batches for row in batch.to_pylist())
            yield partial(self._detect, rows, [next(rows, None)])

    def _detect(self, rows: Iterator[tuple], ahead: list, number: int, image: np.ndarray) -> Detections:
        """`ahead` holds the first row that has not been used."""
        present = []
        while ahead[0] and ahead[0][0] <= number:
            if ahead[0][0] == number:
                _, place, *box, width, height = ahead[0]
                present.append((place, *scale_boxes(np.array(box), (width, height), image.shape[1::-1])))
            ahead[0] = next(rows, None)
        table = np.array(present).reshape(-1, 5)
        mined = Detections.one_class_each(table[:, 1:], np.ones(len(table)), table[:, 0], self.labels)
        if not self._teacher:
            return mined
        found = Detections.joined([self._teacher.detect(number, image)], self.labels)
        sure = found[found.scores >= self.scores[found.probabilities.argmax(1)]]
        # The detector has learnt from boxes that were measured again, so its own are the tighter.
        repeated = (iou_matrix(mined.boxes, sure.boxes) >= SAME_OBJECT) & (mined.labels[:, None] == sure.labels)
        return Detections.joined([mined[~repeated.any(1)], found], self.labels)


def _spelt(wanted: Iterable[str], classes: list[str], owner: str) -> list[str]:
    return list(dict.fromkeys(find_class(name, classes, owner) for name in wanted))
