"""Precision and recall, on the sampled frames that the user has approved."""

from dataclasses import dataclass

import duckdb
import numpy as np
from scipy.special import betaincinv

from trackmine.cores import usable_threads
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.editing.samples import Sample, SampledBox, approved_boxes, read_sample, sample_files
from trackmine.errors import TrackmineError
from trackmine.geometry.association import match_boxes
from trackmine.inference.engine import Engine
from trackmine.store.classes import current_names
from trackmine.store.footage_index import footage_index
from trackmine.store.run import Run

MIN_IOU = 0.5
LABELS = "the run's labels"
_TAIL = 0.025  # on each side of an interval


@dataclass(frozen=True)
class Rate:
    """A share from 0 to 1, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class AuditScore:
    of: str
    """A model, or the run's labels."""
    category: str
    objects: int
    precision: Rate | None
    """None with no box to judge."""
    recall: Rate | None


def score_audit(run: Run, model: str | None = None) -> list[AuditScore]:
    """Score the run's labels, or a model at its own thresholds, on the latest sample that has approved frames."""
    with run.connect() as connection:
        for name in sample_files(run):
            if scores := score_sample(run, connection, read_sample(run, connection, name), model):
                return scores
    raise TrackmineError(f"no sampled frames of {run.root} are approved; do that under Check in `trackmine review`")


def score_sample(
    run: Run, connection: duckdb.DuckDBPyConnection, sample: Sample, model: str | None = None
) -> list[AuditScore]:
    """Score each class of a sample on the frames that are approved for it, against their boxes as they now stand."""
    truths = approved_boxes(connection, [(frame.sequence, frame.frame) for frame in sample.frames])
    checked = [pair for pair in zip(sample.frames, truths, strict=True) if pair[1].keys() & sample.classes]
    given = [frame.labels for frame, _ in checked]
    if model is not None and checked:
        given = _detect(run, connection, model, [(frame.sequence, frame.frame) for frame, _ in checked], sample.classes)
    scores = []
    for category in sample.classes:
        counts = [
            _count([each.box for each in own if each.category == category], truth[category])
            for own, (_, truth) in zip(given, checked, strict=True)
            if category in truth
        ]
        if counts:
            right, found, objects = np.array(counts).T
            rates = rate(right, found), rate(right, objects)
            scores.append(AuditScore(model or LABELS, category, int(objects.sum()), *rates))
    return scores


def rate(hits: np.ndarray, trials: np.ndarray) -> Rate | None:
    """Estimate a share from counts by frame.

    Boxes of one frame tend to be right or wrong together. So the interval is Clopper and Pearson's at the effective
    sample size that the spread between frames implies, and never at more than the number of boxes.
    """
    if not (total := trials.sum()):
        return None
    value, frames = float(hits.sum() / total), np.count_nonzero(trials)
    variance = np.square(hits - value * trials).sum() / total**2 * frames / max(frames - 1, 1)
    size = min(total, value * (1 - value) / variance) if variance else total
    low = betaincinv(value * size, (1 - value) * size + 1, _TAIL) if value > 0 else 0
    high = betaincinv(value * size + 1, (1 - value) * size, 1 - _TAIL) if value < 1 else 1
    return Rate(value, float(low), float(high))


def _count(given: list[tuple[float, float, float, float]], truth: np.ndarray) -> tuple[int, int, int]:
    """The numbers of matches, of boxes given and of true boxes."""
    return len(match_boxes(np.reshape(given, (-1, 4)), truth, MIN_IOU)), len(given), len(truth)


def _detect(
    run: Run, connection: duckdb.DuckDBPyConnection, model: str, places: list[tuple[str, int]], classes: list[str]
) -> list[list[SampledBox]]:
    detector = open_detector(find_detector(model), Engine(threads=usable_threads()))
    # A model keeps the names that its classes had when it was trained.
    names = {old: new for old, new in current_names(connection).items() if old not in classes}
    if not set(classes) & {names.get(name, name) for name in detector.classes}:
        raise TrackmineError(f"{model} has none of the classes that were checked: {', '.join(classes)}")
    indexes = {sequence: footage_index(run, connection, sequence) for sequence in dict(places)}
    boxes = []
    for sequence, frame in places:
        fetched = indexes[sequence].fetch(frame)
        [found] = detector([image := fetched.read(fetched.shown_size)])
        found = found[found.scores >= detector.thresholds[found.probabilities.argmax(1)]]
        pairs = zip(found.labels.tolist(), (found.boxes / np.tile(image.shape[1::-1], 2)).tolist(), strict=True)
        boxes.append([SampledBox(category=names.get(label, label), box=box) for label, box in pairs])
    return boxes
