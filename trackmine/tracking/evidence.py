"""Decides what a track is, from evidence that adds up over shards."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trackmine.schemas.settings.mining import TRUSTED, TrackingSettings
from trackmine.schemas.tracks import Track

# A track is as good as its best few detections. A mean over all would punish it for being followed into the distance.
BEST = 4
SUREST = 0.9975  # no one detection counts for more
UNCONFIRMED = 0.08  # of an unknown track's score is lost for each of those detections that it lacks


@dataclass(frozen=True)
class TrackLabel:
    name: str | None
    """The oracle's class. None for an unknown object."""
    score: float


@dataclass(frozen=True)
class Evidence:
    from_oracle: bool
    best: tuple[float, ...]
    classes: dict[str, float]
    """Summed over the detections."""
    detections: int
    keyframes: int
    """The keyframes on which flow had it in view."""

    @classmethod
    def of(cls, track: Track, keyframe_times: np.ndarray) -> "Evidence":
        classes: Counter[str] = Counter()
        for detection in track.detections:
            classes.update(detection.classes)
        best = sorted((detection.score for detection in track.detections), reverse=True)[:BEST]
        chances = np.union1d(keyframe_times, [detection.time for detection in track.detections])
        keyframes = int(np.isin(chances, track.times).sum())
        return cls(track.from_oracle, tuple(best), dict(classes), len(track.detections), keyframes)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.from_oracle,
            tuple(sorted(self.best + other.best, reverse=True)[:BEST]),
            dict(Counter(self.classes) + Counter(other.classes)),
            self.detections + other.detections,
            self.keyframes + other.keyframes,
        )

    @property
    def objectness(self) -> float:
        """Score a track of proposals, from 0 to 1."""
        return float(np.mean(self.best)) * (1 - UNCONFIRMED * (BEST - len(self.best)))

    def label(self, settings: TrackingSettings) -> TrackLabel | None:
        """Decide the class and score. None for what the oracle saw too seldom or too faintly to be an object."""
        if not self.from_oracle:
            return TrackLabel(None, self.objectness)
        label = max(sorted(self.classes), key=self.classes.__getitem__, default=None)
        votes = self.classes[label] if label else 0.0
        # A keyframe that missed it counts as even odds.
        best = np.minimum(self.best, SUREST)
        odds = np.prod(best / (1 - best)) ** (1 / min(BEST, self.keyframes))
        confidence, agreement = float(odds / (1 + odds)), votes / sum(self.classes.values())
        return TrackLabel(label, confidence * agreement) if confidence >= (settings.min_label or TRUSTED) else None


def visible_span(track: Track, settings: TrackingSettings) -> tuple[float, float]:
    """Give a track's first and last time.

    The oracle's keyframes are close together, so a miss soon ends a known track. The proposer's is no evidence.
    """
    return track.visible(settings.min_likeness, settings.known_reach if track.from_oracle else settings.carry_seconds)
