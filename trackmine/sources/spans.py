"""Cuts a sequence into the spans that are mined as shards."""

import math

from trackmine.schemas.recordings import Sequence, Span
from trackmine.sources.digests import digest
from trackmine.sources.registry import open_source

_DIGITS = 6  # times are exact to the microsecond, so that 0.1 + 0.2 is where the frame at 0.3 is


def plan_spans(sequence: Sequence, seconds: float, overlap: float) -> list[Span]:
    """Equal spans of at most `seconds` that own each frame once, less those that are known to own none."""
    source = open_source(sequence)
    count = max(1, math.ceil(round(sequence.duration / seconds, _DIGITS)))
    camera = sequence.calibration and sequence.calibration.model_dump_json()
    spans = []
    for index in range(count):
        start = round(sequence.duration * index / count, _DIGITS)
        end = round(sequence.duration * (index + 1) / count, _DIGITS) if index + 1 < count else None
        if frames := source.count(start, math.inf if end is None else end):
            content = source.content(*reach(start, end, overlap))
            name = digest(start, end, float(overlap), content, camera, sequence.ignore)
            spans.append(Span(start=start, end=end, overlap=overlap, expected_frames=frames, digest=name))
    return spans


def reach(start: float, end: float | None, overlap: float) -> tuple[float, float]:
    """The times that a span reads: from the first, up to but without the second."""
    return round(start - overlap, _DIGITS), math.inf if end is None else round(end + overlap, _DIGITS)
