"""Matches the objects that a detector found to the tracks that a run already has.

The user's verdicts come first: an object on a junk or rejected track is dropped, and a named track keeps its name.
Each box of an object then goes to exactly one track, so that no object is labelled twice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trackmine.autolabelling.paths import BoxPath, FoundObject
from trackmine.geometry.boxes import iou_matrix

SAME_IOU = 0.5
LOOSE_IOU = 0.3  # a named track's box is often this far off its object
MIN_COVER = 1 / 3  # of an unnamed track's frames, which the detector must confirm to label it


@dataclass(frozen=True)
class StoredTrack:
    """A track as it was mined or drawn, with what the user has said of it."""

    id: str
    label: str | None
    """The oracle's."""
    name: str | None
    junk: bool
    rejected: Collection[str]
    representative_frame: int
    path: BoxPath


@dataclass(frozen=True)
class Match:
    """A track as the detector leaves it."""

    track_id: str | None
    """None for an object that mining missed."""
    label: str
    score: float
    path: BoxPath


@dataclass(frozen=True)
class _Overlap:
    """An object and a track, on the frames where their boxes meet at `LOOSE_IOU`."""

    index: int
    """The object's."""
    track: StoredTrack
    frames: np.ndarray
    ious: np.ndarray
    shared: int
    """The frames that both have a box on."""

    @property
    def same(self) -> int:
        return int((self.ious >= SAME_IOU).sum())

    @property
    def was_judged(self) -> bool:
        """Whether they meet on the frame that the user was shown."""
        return self.track.representative_frame in self.frames

    @property
    def anchor(self) -> int:
        """The frame that is surest to be the track's."""
        return self.track.representative_frame if self.was_judged else int(self.frames[len(self.frames) // 2])


def match_tracks(found: list[FoundObject], stored: list[StoredTrack], classes: list[str], relabel: bool) -> list[Match]:
    """Give each object to the tracks that follow it, or to a new one. `relabel` lets it overrule the oracle."""
    overlaps = list(_overlaps(found, stored))
    vetoed = {each.index for each in overlaps if _vetoes(each, found[each.index].label, classes)}
    owners = _choose_owners(found, overlaps, vetoed, classes, relabel)
    matches, parts = [], defaultdict(list)
    for index, each in enumerate(found):
        for owner, part in _share(each.path, owners[index]):
            parts[owner.track.id].append(replace(each, path=part))
        if not owners[index] and index not in vetoed:
            matches.append(Match(None, each.label, each.score, each.path))
    taken: dict[str, list[int]] = defaultdict(list)
    for overlap in overlaps:
        if owners[overlap.index] or overlap.index not in vetoed:
            taken[overlap.track.id] += overlap.frames.tolist()
    for track in stored:
        if own := parts.get(track.id):
            longest = max(own, key=lambda part: len(part.path))
            path = _merge(track, [part.path for part in own], taken[track.id])
            matches.append(Match(track.id, longest.label, longest.score, path))
    return matches


def _overlaps(found: list[FoundObject], stored: list[StoredTrack]) -> Iterator[_Overlap]:
    if not found or not stored:
        return
    first, second = _ByFrame([each.path for each in found]), _ByFrame([each.path for each in stored])
    met = defaultdict(list)
    for frame in np.intersect1d(first.frames, second.frames).tolist():
        (objects, boxes), (tracks, others) = first.at(frame), second.at(frame)
        ious = iou_matrix(boxes, others)
        for row, column in np.argwhere(ious >= LOOSE_IOU):
            met[int(objects[row]), int(tracks[column])].append((frame, ious[row, column]))
    for (index, place), rows in met.items():
        frames, ious = (np.array(column) for column in zip(*rows, strict=True))
        shared = len(np.intersect1d(found[index].path.frames, stored[place].path.frames, assume_unique=True))
        yield _Overlap(index, stored[place], frames, ious, shared)


class _ByFrame:
    def __init__(self, paths: list[BoxPath]) -> None:
        frames = np.concatenate([path.frames for path in paths])
        order = np.argsort(frames, kind="stable")
        self.frames, self._boxes = frames[order], np.concatenate([path.boxes for path in paths])[order]
        self._owners = np.repeat(np.arange(len(paths)), [len(path) for path in paths])[order]

    def at(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(*np.searchsorted(self.frames, (frame, frame + 1)))
        return self._owners[rows], self._boxes[rows]


def _vetoes(overlap: _Overlap, label: str, classes: list[str]) -> bool:
    """Tell whether the user has said that this object is not of its class."""
    track = overlap.track
    denied = track.junk or (label in track.rejected if track.name is None else track.name not in classes)
    return denied and 2 * overlap.same >= overlap.shared


def _choose_owners(
    found: list[FoundObject], overlaps: list[_Overlap], vetoed: set[int], classes: list[str], relabel: bool
) -> dict[int, list[_Overlap]]:
    """Choose each object's tracks. A track may have several objects, one after another."""
    confirmed: dict[str, int] = defaultdict(int)
    for overlap in overlaps:
        confirmed[overlap.track.id] += overlap.same

    def may_own(overlap: _Overlap) -> bool:
        track, label = overlap.track, found[overlap.index].label
        if track.name is not None:
            return track.name in classes and (overlap.was_judged or 2 * len(overlap.frames) >= overlap.shared)
        if track.junk or label in track.rejected or overlap.index in vetoed:
            return False
        if track.label == label:
            return 2 * len(overlap.frames) >= overlap.shared
        is_free = relabel or track.label is None or track.label in track.rejected
        return is_free and 2 * overlap.same >= overlap.shared and confirmed[track.id] >= MIN_COVER * len(track.path)

    def priority(overlap: _Overlap) -> tuple[bool, bool, bool, float]:
        named, agrees = overlap.track.name is not None, found[overlap.index].label
        agrees_with_class = agrees == (overlap.track.name or overlap.track.label)
        return named, agrees_with_class, named and overlap.was_judged, float(overlap.ious.sum())

    owners: dict[int, list[_Overlap]] = defaultdict(list)
    owned: dict[str, list[np.ndarray]] = defaultdict(list)
    for overlap in sorted(filter(may_own, overlaps), key=priority, reverse=True):
        track, frames = overlap.track, found[overlap.index].path.frames
        if any(frames[0] <= other[-1] and other[0] <= frames[-1] for other in owned[track.id]):
            continue
        # A second track on the same frames stays as it is, unless it has a class and so would label the object twice.
        rivals = [owner.frames for owner in owners[overlap.index]]
        is_repeat = rivals and np.isin(overlap.frames, np.concatenate(rivals)).mean() > 0.5
        if not is_repeat or track.name is not None or track.label == found[overlap.index].label:
            owners[overlap.index].append(overlap)
            owned[track.id].append(frames)
    return owners


def _share(path: BoxPath, owners: list[_Overlap]) -> Iterator[tuple[_Overlap, BoxPath]]:
    """Cut an object's path between the tracks that follow it in turn. Each keeps its representative frame."""
    ordered = sorted(owners, key=lambda owner: owner.anchor)
    cuts = [
        (min(earlier.frames[-1], later.anchor - 1) + max(later.frames[0] - 1, earlier.anchor)) // 2
        for earlier, later in pairwise(ordered)
    ]
    for owner, (after, last) in zip(ordered, pairwise([-np.inf, *cuts, np.inf]), strict=False):
        is_shown = (path.frames == owner.anchor) & owner.was_judged
        yield owner, path[((after < path.frames) & (path.frames <= last)) | is_shown]


def _merge(track: StoredTrack, parts: list[BoxPath], taken: list[int]) -> BoxPath:
    """Add a track's own boxes where the detector has none, less those on an object that is labelled already.

    Past the last frame on which any model saw the object, flow alone had propagated the box, and it is dropped too.
    """
    own, found = track.path, BoxPath.join(parts)
    is_representative = own.frames == track.representative_frame
    free = ~np.isin(own.frames, taken)
    seen = np.concatenate([found.frames, own.frames[(own.measured & free) | is_representative]])
    within = (seen.min() <= own.frames) & (own.frames <= seen.max())
    return BoxPath.join([found, own[(free & within) | is_representative]])
