"""What a job will be given, decided before any pixel is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from trackmine.geometry.sizes import DETECTOR_SIDES, detector_size
from trackmine.sources.digests import digest
from trackmine.sources.source import Size
from trackmine.training.runtime.examples import Example

Pictures = Callable[[], Iterator[tuple[str, np.ndarray]]]
"""Yields the names of images with their RGB pixels."""


@dataclass
class Plan:
    enlarge: float
    examples: list[Example] = field(default_factory=list)
    pictures: list[Pictures] = field(default_factory=list)

    @property
    def sides(self) -> tuple[int, int]:
        short, long = DETECTOR_SIDES
        return round(short * self.enlarge), round(long * self.enlarge)

    @property
    def taught(self) -> list[str]:
        """The classes that the runs teach, and then those that only a data set has."""
        ordered = sorted((not each.from_run, label) for each in self.examples for label in each.labels("taught"))
        return list(dict.fromkeys(label for _, label in ordered))

    def size(self, width: int, height: int) -> Size:
        return detector_size(width, height, self.sides)

    def image_name(self, *identity: object) -> str:
        return f"{digest(*identity, self.sides)}.jpg"
