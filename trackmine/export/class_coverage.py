"""Moves footage across a split, so that each class has boxes in both training and validation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trackmine.export.splitting import GAP, TRAIN, VAL, DatasetSplit, SplitCandidate
from trackmine.schemas.settings.export import ExportSettings

Span = tuple[float, float]
"""The first and the last time of a stretch of a sequence."""


def cover_classes(
    split: DatasetSplit, candidates: list[SplitCandidate], settings: ExportSettings, consecutive: bool
) -> DatasetSplit:
    """Give a side that lacks a class some stretches of it, unless the other side would then lack one.

    A `consecutive` format has one clip for each sequence and side, so there a sequence is cut only once.
    """
    if split.way == "none":
        return split
    coverage = _Coverage(split, candidates, settings.val_share)
    for side in (TRAIN, VAL):
        for category in sorted(set().union(*(each.classes for each in candidates))):
            if coverage.counts[category, side]:
                continue
            if settings.split == "sequence":
                pieces = [(each, (-np.inf, np.inf)) for each in candidates if category in each.classes]
            else:
                pieces = _pieces(candidates, category, split.gap, settings.val_share)
            if consecutive:
                pieces = [(each, span) for each, (start, end) in pieces for span in ((-np.inf, end), (start, np.inf))]
            coverage.fill(category, side, pieces, consecutive)
    is_cut = any(own.min() < own.max() for own in coverage.sides.values())
    return replace(split, way="time" if is_cut else split.way, sides=coverage.sides)


class _Coverage:
    """The `sides` of each sequence's frames, and the `counts` of boxes by class and side."""

    def __init__(self, split: DatasetSplit, candidates: list[SplitCandidate], val_share: float) -> None:
        self.sides, self._gap, self._shares = dict(split.sides), split.gap, {TRAIN: 1 - val_share, VAL: val_share}
        self._shape = 1 + max(max(each.classes, default=0) for each in candidates), len((TRAIN, VAL, GAP))
        self._counts = {each.name: self._count(each, self.sides[each.name]) for each in candidates}
        self.counts: np.ndarray = np.sum(list(self._counts.values()), 0)

    def fill(self, category: int, side: int, pieces: list[tuple[SplitCandidate, Span]], consecutive: bool) -> None:
        """Move pieces to a side, the best first, while that brings it nearer to its share."""

        def moved(candidate: SplitCandidate, span: Span) -> tuple[np.ndarray, np.ndarray]:
            other, sides = TRAIN if side == VAL else VAL, self.sides[candidate.name]
            sides = np.full_like(sides, other) if consecutive else sides.copy()
            distances = np.maximum(span[0] - candidate.times, candidate.times - span[1])
            sides[(distances <= self._gap) & (sides == other)] = GAP
            sides[distances <= 0] = side
            return sides, self.counts - self._counts[candidate.name] + self._count(candidate, sides)

        def error(counts: np.ndarray) -> float:
            if not counts[category, side] or ((self.counts > 0) & (counts == 0))[:, [TRAIN, VAL]].any():
                return np.inf
            return sum(abs(own[side] / own.sum() - self._shares[side]) for own in (counts[category], counts.sum(0)))

        for candidate, span in sorted(pieces, key=lambda piece: error(moved(*piece)[1])):
            sides, counts = moved(candidate, span)
            if error(counts) < error(self.counts):
                self.sides[candidate.name], self.counts = sides, counts
                self._counts[candidate.name] = self._count(candidate, sides)

    def _count(self, candidate: SplitCandidate, sides: np.ndarray) -> np.ndarray:
        cells = candidate.boxes["category"], sides[candidate.times.searchsorted(candidate.boxes["time"])]
        return np.bincount(np.ravel_multi_index(cells, self._shape), minlength=np.prod(self._shape)).reshape(
            self._shape
        )


def _pieces(
    candidates: list[SplitCandidate], category: int, gap: float, share: float
) -> list[tuple[SplitCandidate, Span]]:
    """List a class's separate stretches. If it has only one, that is cut where its last tracks begin."""
    tracks = [(each, _track_spans(each.boxes, category)) for each in candidates if category in each.classes]
    if len(stretches := [(each, span) for each, spans in tracks for span in _merged(spans, gap)]) > 1:
        return stretches
    [(candidate, spans)], [(_, (start, end))] = tracks, stretches
    cut = spans[min(int((1 - share) * len(spans)), len(spans) - 1)][0]
    return [(candidate, (start, cut - gap)), (candidate, (cut, end))] if cut - gap > start else []


def _track_spans(boxes: np.ndarray, category: int) -> list[Span]:
    own = boxes[boxes["category"] == category]
    starts, ends = (rows["time"][np.unique(rows["track"], return_index=True)[1]] for rows in (own, own[::-1]))
    return sorted(zip(starts.tolist(), ends.tolist(), strict=True))


def _merged(spans: list[Span], gap: float) -> Iterator[Span]:
    start, end = spans[0]
    for first, last in spans[1:]:
        if first - end > gap:
            yield start, end
            start = first
        end = max(end, last)
    yield start, end
