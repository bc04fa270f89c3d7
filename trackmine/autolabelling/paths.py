"""Decides which linked detections are objects, and gives each a box on every frame of its life."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from trackmine.autolabelling.linking import DetectionTrack
from trackmine.geometry.boxes import Boxes
from trackmine.schemas.tracks import interpolate

BEST = 3  # a track's score is the mean of so many of its best detections


@dataclass(frozen=True)
class BoxPath:
    """An object's boxes, by rising frame."""

    frames: np.ndarray
    boxes: Boxes
    measured: np.ndarray
    scores: np.ndarray
    """The detector's, and NaN for a box that is not one of its detections."""

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.frames[rows], self.boxes[rows], self.measured[rows], self.scores[rows])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Merge paths. Where several have a frame, the earliest in the list wins."""
        whole = cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))
        return whole[np.unique(whole.frames, return_index=True)[1]]


@dataclass(frozen=True)
class FoundObject:
    label: str
    score: float
    path: BoxPath


@dataclass(frozen=True)
class SequenceClock:
    """All of a sequence's frames, in order."""

    frames: np.ndarray
    times: np.ndarray
    nearest_seen: np.ndarray
    """For each, the time of the nearest frame that the detector saw."""


def confirm(
    track: DetectionTrack, classes: list[str], min_scores: np.ndarray, clock: SequenceClock
) -> FoundObject | None:
    """Accept a track whose best detections reach its class's score, and interpolate its other frames."""
    label, times = int(np.bincount(track.labels, track.scores).argmax()), np.array(track.times)
    if (score := float(np.sort(track.scores)[-BEST:].mean())) < min_scores[label]:
        return None
    span = slice(np.searchsorted(clock.nearest_seen, times[0]), np.searchsorted(clock.nearest_seen, times[-1], "right"))
    frames = clock.frames[span]
    measured = np.isin(frames, track.frames)
    scores = np.full(len(frames), np.nan)
    scores[measured] = track.scores
    boxes = interpolate(clock.times[span], times, np.array(track.boxes))
    return FoundObject(classes[label], score, BoxPath(frames, boxes, measured, scores))
