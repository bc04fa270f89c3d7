"""The labelled sets of classes that COCO lacks, and their measures. docs/benchmarks/training.md defines each."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from trackmine.geometry.boxes import iou_matrix, sizes

EDGES = ("x1", "y1", "x2", "y2")
MIN_LABEL, MIN_DETECTION = 20, 15  # pixels, on the longer side
NAMED_TRACKS = 20
NO_BOXES = np.zeros((0, 4))


@dataclass
class NovelSet:
    folder: Path
    label: str
    mining: dict

    @cached_property
    def footage(self):
        """The labelled boxes, by sequence and frame."""
        return _boxes(self.folder / "footage.csv", lambda row: (row["sequence"], int(row["frame"])))

    @cached_property
    def test(self):
        return _boxes(self.folder / "test.csv", lambda row: int(row["frame"]))

    def test_images(self, mirrored=False):
        """Each test image, with its labelled boxes."""
        for frame, file in enumerate(sorted((self.folder / "test").iterdir())):
            image, boxes = np.asarray(Image.open(file).convert("RGB")), self.test.get(frame, NO_BOXES)
            if mirrored:
                image, boxes = image[:, ::-1].copy(), boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (image.shape[1], 0) * 2
            yield image, boxes

    def tracks_on_the_class(self, run):
        """Those that overlap a labelled box at IoU 0.3 in half of their labelled frames, the best-scoring first."""
        hits = defaultdict(list)
        for row in run.query("FROM observations JOIN tracks USING (track_id, sequence) ORDER BY -score, 1").to_pylist():
            if (truth := self.footage.get((row["sequence"], row["frame"]))) is not None:
                hits[row["track_id"]].append(iou_matrix(np.array([[row[edge] for edge in EDGES]]), truth).max() >= 0.3)
        return [track for track, own in hits.items() if np.mean(own) >= 0.5]

    def mined_recall(self, run):
        """The share of the footage's labelled boxes that some mined box overlaps at IoU 0.5."""
        mined = defaultdict(list)
        for row in run.query("FROM observations").to_pylist():
            mined[row["sequence"], row["frame"]].append([row[edge] for edge in EDGES])
        overlaps = [
            iou_matrix(truth[sizes(truth).max(1) >= MIN_LABEL], np.reshape(mined[place], (-1, 4))).max(1, initial=0)
            for place, truth in self.footage.items()
        ]
        return 100 * float(np.mean(np.concatenate(overlaps) >= 0.5))

    def cluster_f1(self, run):
        """Over the tracks that pass a labelled frame, of the clusters that are mostly on the class, taken together."""
        wanted, members = set(self.tracks_on_the_class(run)), defaultdict(set)
        for row in run.query("FROM observations JOIN clusters USING (track_id) WHERE cluster >= 0").to_pylist():
            if (row["sequence"], row["frame"]) in self.footage:
                members[row["cluster"]].add(row["track_id"])
        found = set().union(*(own for own in members.values() if 2 * len(own & wanted) > len(own)))
        return 200 * len(found & wanted) / (len(found) + len(wanted))


def novel_sets(data):
    return {
        "cones": NovelSet(data / "novel/cones", "cone", {"fps": 5}),
        "fish": NovelSet(data / "novel/fish", "fish", {}),
    }


def match(boxes, truth):
    """For boxes in falling order of score: 1 if right, 0 if wrong, and -1 if it neither counts nor costs."""
    verdicts, free, counts = np.zeros(len(boxes), int), np.ones(len(truth), bool), sizes(truth).max(1) >= MIN_LABEL
    for index, overlaps in enumerate(iou_matrix(boxes, truth)):
        if sizes(boxes[index]).max() < MIN_DETECTION:
            verdicts[index] = -1
        elif (fitting := free & (overlaps >= 0.5)).any():
            best = np.argmax(fitting * overlaps)
            verdicts[index], free[best] = 1 if counts[best] else -1, False
    return verdicts, int(counts.sum())


def average_precision(frames):
    """At IoU 0.5 over 40 recall points, from each frame's boxes, their scores and its labelled boxes."""
    scores, verdicts, objects = [], [], 0
    for boxes, own, truth in frames:
        order = np.argsort(-own)
        right, count = match(boxes[order], truth)
        scores, verdicts, objects = [*scores, *own[order][right >= 0]], [*verdicts, *right[right >= 0]], objects + count
    hits = np.cumsum(np.array(verdicts)[np.argsort(-np.array(scores), kind="stable")])
    best = np.maximum.accumulate(np.append(hits / np.arange(1, len(hits) + 1), 0)[::-1])[::-1]
    return 100 * float(best[np.searchsorted(hits / objects, np.arange(1, 41) / 40)].mean())


def _boxes(file, key):
    boxes = defaultdict(list)
    with file.open(newline="") as rows:
        for row in csv.DictReader(rows):
            boxes[key(row)].append([float(row[edge]) for edge in EDGES])
    return {place: np.array(own) for place, own in boxes.items()}
