"""Keeping validation frames apart from training frames."""

from dataclasses import dataclass

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.schemas.settings.export import ExportSettings

# `auto` accepts a split by sequence whose validation share is within this factor of the one asked for.
SHARE_TOLERANCE = 1.5


@dataclass(frozen=True)
class SplitCandidate:
    """A sequence with tracks to export."""

    name: str
    times: np.ndarray
    """Of the frames with a chosen track, rising."""
    classes: frozenset[str]


@dataclass(frozen=True)
class TimeCut:
    """A sequence trains on `time < train_end`, and validates on `time >= val_start`."""

    train_end: float = np.inf
    val_start: float = np.inf


def split_sequences(candidates: list[SplitCandidate], settings: ExportSettings) -> tuple[str, dict[str, TimeCut]]:
    """The way in which the frames were split, and the cut of each sequence."""
    if settings.split == "none":
        return "none", {candidate.name: TimeCut() for candidate in candidates}
    if settings.split != "time":
        held_out = _hold_out(candidates, settings.val_share, keep_classes=settings.split == "auto")
        if settings.split == "sequence" and not held_out:
            raise TrackmineError(f"only {candidates[0].name} has tracks to export; use --split time")
        share = sum(len(c.times) for c in candidates if c.name in held_out) / sum(len(c.times) for c in candidates)
        if settings.split == "sequence" or 1 / SHARE_TOLERANCE <= share / settings.val_share <= SHARE_TOLERANCE:
            return "sequence", {
                c.name: TimeCut(-np.inf, -np.inf) if c.name in held_out else TimeCut() for c in candidates
            }
    return "time", {candidate.name: _cut_in_time(candidate.times, settings) for candidate in candidates}


def _hold_out(candidates: list[SplitCandidate], share: float, keep_classes: bool) -> set[str]:
    """Whole sequences that hold about `share` of the frames, from the last name back, and never all of them."""
    wanted = share * sum(len(candidate.times) for candidate in candidates)
    trained = {
        name: sum(name in c.classes for c in candidates) for name in set().union(*(c.classes for c in candidates))
    }
    held_out: set[str] = set()
    for candidate in sorted(candidates, key=lambda candidate: candidate.name, reverse=True):
        needed = keep_classes and any(trained[name] == 1 for name in candidate.classes)
        if len(candidate.times) < 2 * wanted and not needed and len(held_out) + 1 < len(candidates):
            held_out.add(candidate.name)
            wanted -= len(candidate.times)
            trained.update({name: trained[name] - 1 for name in candidate.classes})
    if not held_out and not keep_classes and candidates[1:]:
        held_out.add(min(candidates, key=lambda candidate: len(candidate.times)).name)
    return held_out


def _cut_in_time(times: np.ndarray, settings: ExportSettings) -> TimeCut:
    """The last frames validate. A sequence trains whole if the gap would leave it too little to train on."""
    held_out = max(1, round(settings.val_share * len(times)))
    cut = TimeCut(times[-held_out] - settings.gap, times[-held_out])
    enough = min(held_out, (len(times) - held_out) / 2)
    return cut if (times < cut.train_end).sum() >= max(enough, 1) else TimeCut()
