"""What every kind of recording can do, once it is opened."""

import math
from collections.abc import Iterator
from typing import Protocol

from trackmine.files import Location
from trackmine.schemas.recordings import Problem
from trackmine.sources.faults import Unusable
from trackmine.sources.frame import Frame, Size


class Source(Protocol):
    """Times are seconds from the first frame, and a range includes its start and not its stop."""

    def frames(self, start: float, stop: float) -> Iterator[Frame | Problem]: ...

    def fetch(self, locators: list[str]) -> Iterator[Frame]: ...

    def count(self, start: float, stop: float) -> int:
        """How many frames to expect. 0 only when there is known to be none."""

    def content(self, start: float, stop: float) -> str:
        """A digest of all that `frames` would read."""


def frame_size(source: Source, where: Location) -> Size:
    """Of its first frame that can be read."""
    first = None
    for item in source.frames(0.0, math.inf):
        if isinstance(item, Frame):
            return item.width, item.height
        first = first or item
    example = f": {Location(first.uri).name} {first.cause}" if first else "; replace or remove it"
    raise Unusable(where, f"has no frame that can be read{example}")
