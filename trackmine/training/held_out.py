"""How a model does on the tracks that were kept out of its training."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trackmine.geometry.boxes import iou_matrix
from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.predictions import Prediction
from trackmine.training.runtime.subselection import POSITIVE_IOU

Answers = Mapping[str, Sequence[Sequence[Prediction]]]
"""By test image: what the starting model found, and what the trained one found."""


@dataclass(frozen=True)
class ClassResult:
    """Each pair is before and after training."""

    name: str
    new: bool
    taught_tracks: int
    held_out_tracks: int
    """Those that the test frames show."""
    recall: tuple[float, float] | None
    """The share of a held-out track's boxes that are found, averaged over the tracks."""
    extra_per_frame: tuple[float, float]
    """Detections on no track of the class: false ones, and real objects that were not mined or not named."""


def judge(examples: Sequence[Example], answers: Answers, new: Sequence[str]) -> list[ClassResult]:
    """For each class that the runs teach: the new ones first, then the commonest."""
    taught = defaultdict(set)
    for mark in (mark for example in examples if example.from_run for mark in example.marks if mark.role == "taught"):
        taught[mark.label].add(mark.track)
    tested, results = [example for example in examples if example.image in answers], []
    for name, tracks in taught.items():
        hits, extras = defaultdict(list), np.zeros(2)
        for example in tested:
            marks = [mark for mark in example.marks if mark.label == name and mark.role in ("taught", "held_out")]
            boxes = np.array([mark.box for mark in marks]).reshape(-1, 4)
            touching = [iou_matrix(boxes, _boxes(found, name)) >= POSITIVE_IOU for found in answers[example.image]]
            extras += [(~each.any(0)).sum() for each in touching]
            for row, mark in enumerate(marks):
                if mark.role == "held_out":
                    hits[mark.track].append([each[row].any() for each in touching])
        recall = _pair(np.mean([np.mean(own, 0) for own in hits.values()], 0)) if hits else None
        results.append(ClassResult(name, name in new, len(tracks), len(hits), recall, _pair(extras / len(tested))))
    return sorted(results, key=lambda result: (not result.new, -result.taught_tracks, result.name))


def _boxes(found: Sequence[Prediction], name: str) -> np.ndarray:
    return np.array([box for label, _, box in found if label == name]).reshape(-1, 4)


def _pair(values: np.ndarray) -> tuple[float, float]:
    return round(float(values[0]), 3), round(float(values[1]), 3)
