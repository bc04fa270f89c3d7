"""Tracks as they pass from the tracker to a shard's result, and on to stitching."""

from dataclasses import dataclass

import numpy as np

from trackmine.schemas.arrays import Array


@dataclass(frozen=True)
class Sighting:
    """An object on a keyframe, as a model saw it."""

    time: float
    box: Array
    score: float
    from_oracle: bool
    """False for a proposal."""
    classes: dict[str, float]
    """The oracle's likeliest classes for this box, if it saw anything there."""
    look: Array
    """Mean colours over a grid on the box."""
    position: Array | None = None
    """In camera coordinates, with stereo."""
    mask: Array | None = None
    """Spans the box."""


@dataclass(frozen=True)
class Track:
    """Sightings, each carried some way forwards and backwards in time, and averaged where they meet."""

    sightings: tuple[Sighting, ...]
    times: Array
    boxes: Array
    weights: Array
    """(times, 4): how much evidence stands behind each edge of each box."""
    likeness: Array
    """For each time, how much the box looks like a sighting: a correlation, and 1 on a keyframe."""

    @property
    def from_oracle(self) -> bool:
        return self.sightings[0].from_oracle

    @property
    def first_seen(self) -> float:
        return self.sightings[0].time

    @property
    def last_seen(self) -> float:
        return self.sightings[-1].time

    def boxes_at(self, times: np.ndarray) -> np.ndarray:
        return interpolate(times, self.times, self.boxes)

    def visible(self, min_likeness: float, reach: float) -> tuple[float, float]:
        """From its first sighting to its last, and up to `reach` seconds on for as long as it looks the same."""
        near = (self.times >= self.first_seen - reach) & (self.times <= self.last_seen + reach)
        times = self.times[near & (self.likeness >= min_likeness)]
        return times[0], times[-1]


def interpolate(times: np.ndarray, known_times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(times, known_times, column) for column in values.T], -1)
