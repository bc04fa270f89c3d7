"""Tracks as they pass from the tracker to a shard's result, and on to stitching."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, Field

from trackmine.schemas.arrays import Array


def stored_as(*keys: str) -> Any:
    """Read a field from any of these JSON keys: its own, then that of format version 1."""
    return Field(validation_alias=AliasChoices(*keys))


@dataclass(frozen=True)
class Detection:
    """An object on a keyframe, as a model saw it."""

    time: float
    box: Array
    score: float
    from_oracle: bool
    """False for a proposal."""
    classes: dict[str, float]
    """The oracle's likeliest classes for this box, if it saw anything there."""
    descriptor: Annotated[Array, stored_as("descriptor", "look")]
    """Its appearance: mean colours over a grid on the box."""
    position: Array | None = None
    """In camera coordinates, with stereo."""
    mask: Array | None = None
    """Spans the box."""


@dataclass(frozen=True)
class Track:
    """One object's detections, propagated forwards and backwards in time and averaged where they meet."""

    detections: Annotated[tuple[Detection, ...], stored_as("detections", "sightings")]
    times: Array
    boxes: Array
    weights: Array
    """(times, 4): how much evidence stands behind each edge of each box."""
    similarity: Annotated[Array, stored_as("similarity", "likeness")]
    """For each time, how much the box resembles a detection: a correlation, and 1 on a keyframe."""
    outer_weight: float = 5.0
    """How much more the outer of two edges counts where it is joined. The default is format version 1's."""

    @property
    def from_oracle(self) -> bool:
        return self.detections[0].from_oracle

    @property
    def first_seen(self) -> float:
        return self.detections[0].time

    @property
    def last_seen(self) -> float:
        return self.detections[-1].time

    def boxes_at(self, times: np.ndarray) -> np.ndarray:
        return interpolate(times, self.times, self.boxes)

    def visible(self, min_similarity: float, reach: float) -> tuple[float, float]:
        """Give the times of its first and last detection, extended by up to `reach` while its appearance holds."""
        near = (self.times >= self.first_seen - reach) & (self.times <= self.last_seen + reach)
        times = self.times[near & (self.similarity >= min_similarity)]
        return times[0], times[-1]


def interpolate(times: np.ndarray, known_times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(times, known_times, column) for column in values.T], -1)
