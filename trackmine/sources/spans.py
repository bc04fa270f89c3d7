"""Cuts a sequence into the spans that are mined as shards, on a fixed grid of time."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from trackmine.schemas.recordings import Checksums, Sequence, Span
from trackmine.schemas.shards import ShardPlan, ShardReport
from trackmine.sources.digests import digest
from trackmine.sources.source import Source
from trackmine.sources.source_kinds import open_source

# A short rest would cost as many probes as a whole span, so the span before takes it.
LONGEST = 4 / 3  # of the grid's cell
_DIGITS = 6  # times are exact to the microsecond, so that 0.1 + 0.2 is where the frame at 0.3 is

_Bounds = tuple[float, float | None]


@dataclass(frozen=True)
class EarlierMining:
    """What a run holds of a recording. The functions are called only when the recording may have changed."""

    plan: ShardPlan
    reports: Callable[[], Mapping[str, ShardReport]]
    """Of the finished shards, by span digest."""
    frames: Callable[[], list[tuple[int, float, str]]]
    """The number, time and locator of each mined frame."""
    thumbnails: Callable[[], list[tuple[float, bytes]]]
    """The time and JPEG of some keyframes, spread over the recording."""


def plan_spans(sequence: Sequence, seconds: float, overlap: float, earlier: EarlierMining | None = None) -> list[Span]:
    """Plan spans of about `seconds` that own each frame once, less those that are known to own none.

    With `earlier`, a span keeps its bounds, and also its digest if it reads what it read when it was mined.
    """
    source = open_source(sequence)
    seconds, overlap = seconds * sequence.slowdown, round(overlap * sequence.slowdown, _DIGITS)
    before = {(span.start, span.end): span for span in earlier.plan.spans} if earlier else {}
    if earlier and before and _extent(earlier.plan.sequence) == _extent(sequence):
        counts = {bounds: span.expected_frames for bounds, span in before.items()}
    else:
        counts = {bounds: _count(source, bounds) for bounds in _bounds(source, sequence, seconds, earlier)}
    reports, spans = cache(earlier.reports if earlier else dict), []
    for (start, end), frames in counts.items():
        old = before.get((start, end))
        span = Span(start=start, end=end, overlap=old.overlap if old else overlap, expected_frames=frames, digest="")
        span = sampled(span, sequence, source)
        spans.append(_succeeding(old, span, sequence, source, reports) if old else span)
    return spans


def checksum_span(sequence: Sequence, span: Span, source: Source | None = None) -> Checksums:
    """Read all that a span reads, without decoding it. A worker records this, for later plans to compare with."""
    read = (source or open_source(sequence)).checksums(*reach(span))
    return Checksums(frames=read.frames, rest=digest(read.rest, *_setup(sequence)))


def sampled(span: Span, sequence: Sequence, source: Source) -> Span:
    """Give a span the digest and stamp that a listing and a few samples of the files give now."""
    name = digest(span.start, span.end, float(span.overlap), source.content(*reach(span)), *_setup(sequence))
    return span.model_copy(update={"digest": name, "sampled_digest": None, "stamp": source.stamp(*reach(span))})


def samples_agree(old: Span, now: Span) -> bool:
    return (old.sampled_digest or old.digest) == now.digest


def is_untouched(old: Span, now: Span) -> bool:
    """Whether storage vouches that nothing which the span reads has changed."""
    return samples_agree(old, now) and old.stamp == now.stamp


def reach(span: Span) -> tuple[float, float]:
    """The times that a span reads: from the first, up to but without the second."""
    stop = math.inf if span.end is None else round(span.end + span.overlap, _DIGITS)
    return round(span.start - span.overlap, _DIGITS), stop


def _succeeding(
    old: Span, span: Span, sequence: Sequence, source: Source, reports: Callable[[], Mapping[str, ShardReport]]
) -> Span:
    name = old.digest
    if not is_untouched(old, span):
        if (report := reports().get(old.digest)) and report.checksums:
            if (read := checksum_span(sequence, span, source)) != report.checksums:
                name = digest(span.digest, read.frames, read.rest)
        elif not samples_agree(old, span):
            name = span.digest
    return span.model_copy(update={"digest": name, "sampled_digest": None if name == span.digest else span.digest})


def _bounds(source: Source, sequence: Sequence, seconds: float, earlier: EarlierMining | None) -> list[_Bounds]:
    """Cells of the grid, around the spans of an earlier plan, which format version 1 did not put on it."""
    kept = [(span.start, span.end) for span in earlier.plan.spans] if earlier else []
    if earlier and kept and earlier.plan.sequence.duration != sequence.duration:
        kept[-1] = kept[-1][0], kept[-1][0]
    cells: list[_Bounds] = []
    reached = 0.0
    for start, end in [*kept, (math.inf, math.inf)]:
        cells += _grid(source, reached, start, seconds, sequence.duration)
        if end != start and _count(source, (start, end)):
            cells.append((start, end))
        reached = math.inf if end is None else end
    if len(cells) > 1 and not {*cells[-2:]} & {*kept} and sequence.duration - cells[-2][0] < LONGEST * seconds:
        cells.pop()
    return [*cells[:-1], (cells[-1][0], None)] if cells else [(0.0, None)]


def _grid(source: Source, start: float, stop: float, seconds: float, duration: float) -> Iterator[_Bounds]:
    """The parts of a range between the grid's lines that hold frames. Halving passes over a long pause at once."""
    if start >= min(stop, duration) or not source.count(start, stop):
        return
    first = math.floor(round(start / seconds, _DIGITS)) + 1
    last = math.ceil(round(min(stop, duration) / seconds, _DIGITS)) - 1
    if first > last or not start < (middle := round((first + last) // 2 * seconds, _DIGITS)) < stop:
        yield start, stop
        return
    yield from _grid(source, start, middle, seconds, duration)
    yield from _grid(source, middle, stop, seconds, duration)


def _count(source: Source, bounds: _Bounds) -> int:
    return source.count(bounds[0], math.inf if bounds[1] is None else bounds[1])


def _extent(sequence: Sequence) -> tuple[str, float]:
    return sequence.fingerprint, sequence.duration


def _setup(sequence: Sequence) -> tuple[str | None, str | None]:
    return (sequence.calibration.model_dump_json() if sequence.calibration else None), sequence.ignore
