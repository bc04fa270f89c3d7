"""Keeping validation frames apart from training frames."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.schemas.settings.export import ExportSettings

# `auto` accepts a split by sequence whose validation share is within this factor of the one asked for.
SHARE_TOLERANCE = 1.5
HALVINGS = 8  # of a gap that is too long, before none is left
TRAIN, VAL, GAP = range(3)


@dataclass(frozen=True)
class SplitCandidate:
    """A sequence with tracks to export."""

    name: str
    times: np.ndarray
    """Of the frames with a chosen track, rising."""
    boxes: np.ndarray
    """Their sure boxes in order of `time`, with a `category` and a `track`."""

    @cached_property
    def classes(self) -> frozenset[int]:
        return frozenset(np.unique(self.boxes["category"]).tolist())


@dataclass(frozen=True)
class DatasetSplit:
    way: str
    """`sequence`, `time` or `none`."""
    sides: dict[str, np.ndarray]
    """For each of a sequence's `times`: TRAIN, VAL or GAP."""
    gap: float
    """The seconds that lie between the two, where they share a sequence."""


def split_sequences(
    candidates: list[SplitCandidate], settings: ExportSettings, needs_validation: bool = False
) -> DatasetSplit:
    """Cut each sequence. For a format that `needs_validation`, footage too short for the gap gets a smaller one."""
    if settings.split == "none":
        return DatasetSplit("none", _whole(candidates, set()), settings.gap)
    if settings.split != "time":
        held_out = _hold_out(candidates, settings.val_share, keep_classes=settings.split == "auto")
        if settings.split == "sequence" and not held_out:
            raise TrackmineError(f"only {candidates[0].name} has tracks to export; use --split time")
        share = sum(len(c.times) for c in candidates if c.name in held_out) / sum(len(c.times) for c in candidates)
        if settings.split == "sequence" or 1 / SHARE_TOLERANCE <= share / settings.val_share <= SHARE_TOLERANCE:
            return DatasetSplit("sequence", _whole(candidates, held_out), settings.gap)
    smaller = [settings.gap / 2**halvings for halvings in range(1, HALVINGS)] + [0.0] if needs_validation else []
    for gap in (settings.gap, *smaller):
        sides = {candidate.name: _cut_in_time(candidate.times, settings.val_share, gap) for candidate in candidates}
        if not needs_validation or any(VAL in own for own in sides.values()):
            break
        if settings.split == "auto" and held_out:  # whole sequences, though their share is off
            return DatasetSplit("sequence", _whole(candidates, held_out), settings.gap)
    return DatasetSplit("time", sides, gap)


def _whole(candidates: list[SplitCandidate], held_out: set[str]) -> dict[str, np.ndarray]:
    return {each.name: np.full(len(each.times), VAL if each.name in held_out else TRAIN) for each in candidates}


def _hold_out(candidates: list[SplitCandidate], share: float, keep_classes: bool) -> set[str]:
    """Whole sequences that hold about `share` of the frames, from the last name back, and never all of them.

    Each class that is in several gets one first, the rarest class before the others.
    """
    wanted = share * sum(len(candidate.times) for candidate in candidates)
    shown = Counter(name for candidate in candidates for name in candidate.classes)
    ordered, trained, held_out = sorted(candidates, key=lambda each: each.name, reverse=True), shown.copy(), set[str]()
    firsts = (
        candidate
        for name in sorted(shown, key=lambda name: (shown[name], name))
        for candidate in ordered
        if name in candidate.classes and trained[name] == shown[name] > 1
    )
    for candidate in chain(firsts, (each for each in ordered if each.name not in held_out)):
        needed = keep_classes and any(trained[name] == 1 for name in candidate.classes)
        if len(candidate.times) < 2 * wanted and not needed and len(held_out) + 1 < len(candidates):
            held_out.add(candidate.name)
            wanted -= len(candidate.times)
            trained.subtract(candidate.classes)
    if not held_out and not keep_classes and candidates[1:]:
        held_out.add(min(candidates, key=lambda candidate: len(candidate.times)).name)
    return held_out


def _cut_in_time(times: np.ndarray, share: float, gap: float) -> np.ndarray:
    """The last frames validate. A sequence trains whole if the gap would leave it too little to train on."""
    held_out = max(1, round(share * len(times)))
    sides = np.select([times >= times[-held_out], times < times[-held_out] - gap], [VAL, TRAIN], GAP)
    enough = min(held_out, (len(times) - held_out) / 2)
    return sides if (sides == TRAIN).sum() >= max(enough, 1) else np.full_like(sides, TRAIN)
