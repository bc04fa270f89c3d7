"""The frames of a sequence: a span of them, all of them, or some that were seen before."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from trackmine.schemas.recordings import Problem, Sequence, Span
from trackmine.sources.frame import Frame
from trackmine.sources.kinds import open_source
from trackmine.sources.spans import reach


def read_span(sequence: Sequence, span: Span) -> Iterator[Frame | Problem]:
    """The frames that a span owns and those within its overlap, in order. Neighbours may yield the same problem."""
    yield from open_source(sequence).frames(*reach(span.start, span.end, span.overlap))


def read_sequence(sequence: Sequence) -> Iterator[Frame | Problem]:
    """Every frame, in order and with its number."""
    numbers = count()
    for item in open_source(sequence).frames(0.0, math.inf):
        yield replace(item, number=next(numbers)) if isinstance(item, Frame) and item.number is None else item


def fetch_frames(sequence: Sequence, locators: list[str]) -> Iterator[Frame]:
    """One frame a locator. It is quickest when they are in the order of time."""
    yield from open_source(sequence).fetch(locators)
