"""Precision and recall, from frames drawn at random whose boxes the user has confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb
import numpy as np
from pydantic import BaseModel
from scipy.optimize import linear_sum_assignment
from scipy.special import betaincinv

from trackmine.cores import usable_threads
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import iou_matrix
from trackmine.inference.engine import Engine
from trackmine.report.footage import Footage
from trackmine.store.run import Run

FOLDER = "audit"
FRAMES = 20
MIN_IOU = 0.5
LABELS = "the run's labels"
_TAIL = 0.025  # on each side of an interval


class AuditedBox(BaseModel):
    category: str
    box: tuple[float, float, float, float]
    """In shares of the frame."""


class SampledFrame(BaseModel):
    sequence: str
    frame: int
    labels: list[AuditedBox]
    """The run's, when the frame was drawn. Correcting one frame may change a track on the others."""
    truth: list[AuditedBox] | None = None
    """What the user confirmed."""


class Audit(BaseModel):
    id: str
    classes: list[str]
    frames: list[SampledFrame]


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


def start_audit(run: Run, connection: duckdb.DuckDBPyConnection, classes: Sequence[str]) -> Audit:
    """Draw one frame from each of twenty equal stretches of the footage, and save them with their present labels."""
    [(count,)] = connection.sql("SELECT count(*) FROM frames").fetchall()
    if not count or not classes:
        raise TrackmineError("there is nothing to check: the run needs frames and a category")
    bounds = np.linspace(0, count, min(FRAMES, count) + 1).astype(int)
    sampled = connection.execute(
        """
        SELECT sequence, frame, width, height FROM frames
        QUALIFY list_contains(?, row_number() OVER (ORDER BY sequence, frame) - 1) ORDER BY sequence, frame
        """,
        [np.random.default_rng().integers(bounds[:-1], bounds[1:]).tolist()],
    ).fetchall()
    frames = []
    for sequence, frame, width, height in sampled:
        rows = connection.execute(
            """
            SELECT category, [x1 / $width, y1 / $height, x2 / $width, y2 / $height]
            FROM (FROM observations WHERE sequence = $sequence AND frame = $frame) JOIN cards USING (track_id)
            WHERE list_contains($classes, category)
            """,
            {"sequence": sequence, "frame": frame, "width": width, "height": height, "classes": classes},
        )
        labels = [AuditedBox(category=category, box=box) for category, box in rows.fetchall()]
        frames.append(SampledFrame(sequence=sequence, frame=frame, labels=labels))
    return _save(run, Audit(id=f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}", classes=list(classes), frames=frames))


def latest_audit(run: Run) -> Audit | None:
    names = [name for name in (run.root / FOLDER).names() if name.endswith(".json")]
    if not names:
        return None
    try:
        return Audit.model_validate_json((run.root / FOLDER / names[-1]).read_bytes())
    except ValueError:
        raise TrackmineError(f"{run.root / FOLDER / names[-1]} is damaged; restore it or move it away") from None


def confirm_frame(run: Run, audit_id: str, index: int, boxes: list[AuditedBox]) -> Audit:
    """Save the true boxes of a sampled frame."""
    if not (audit := latest_audit(run)) or audit.id != audit_id:
        raise TrackmineError("other frames have been sampled meanwhile; go to Check")
    audit.frames[index].truth = boxes
    return _save(run, audit)


def score_audit(run: Run, model: str | None = None) -> list[AuditScore]:
    """Score the run's labels, or a model at its own thresholds, on the confirmed frames of the latest sample."""
    audit = latest_audit(run)
    if not audit or not (frames := [frame for frame in audit.frames if frame.truth is not None]):
        raise TrackmineError(f"no frames of {run.root} are confirmed; do that under Check in `trackmine review`")
    given = [frame.labels for frame in frames] if model is None else _detect(run, model, frames, audit.classes)
    scores = []
    for category in audit.classes:
        counts = [_count(own, frame.truth or [], category) for own, frame in zip(given, frames, strict=True)]
        right, found, objects = np.array(counts).T
        scores.append(
            AuditScore(model or LABELS, category, int(objects.sum()), rate(right, found), rate(right, objects))
        )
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


def _count(given: list[AuditedBox], truth: list[AuditedBox], category: str) -> tuple[int, int, int]:
    """The numbers of matches, of boxes given and of true boxes."""
    first, second = (np.reshape([b.box for b in own if b.category == category], (-1, 4)) for own in (given, truth))
    matching = iou_matrix(first, second) >= MIN_IOU
    return int(matching[linear_sum_assignment(matching, maximize=True)].sum()), len(first), len(second)


def _detect(run: Run, model: str, frames: list[SampledFrame], classes: list[str]) -> list[list[AuditedBox]]:
    detector = open_detector(find_detector(model), Engine(threads=usable_threads()))
    if not set(classes) & set(detector.classes):
        raise TrackmineError(f"{model} has none of the classes that were checked: {', '.join(classes)}")
    boxes = []
    with run.connect() as connection:
        footage = Footage(run, connection)
        for sampled in frames:
            [(_, frame)] = footage.frames(sampled.sequence, [sampled.frame])
            [found] = detector([frame.read(size := (frame.width, frame.height))])
            found = found[found.scores >= detector.thresholds[found.probabilities.argmax(1)]]
            pairs = zip(found.labels.tolist(), (found.boxes / np.tile(size, 2)).tolist(), strict=True)
            boxes.append([AuditedBox(category=label, box=box) for label, box in pairs])
    return boxes


def _save(run: Run, audit: Audit) -> Audit:
    (run.root / FOLDER / f"{audit.id}.json").write_bytes(audit.model_dump_json().encode(), run.staging)
    return audit
