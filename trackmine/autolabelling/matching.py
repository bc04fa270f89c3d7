"""Gives the objects that a detector found to the tracks that a run already has.

The user's verdicts come first: an object on a junk or rejected track is dropped, and a named track keeps its name.
Each box of an object then goes to exactly one track, so that no object is labelled twice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trackmine.autolabelling.objects import FoundObject
from trackmine.autolabelling.stored_tracks import StoredTrack
from trackmine.geometry.box_tracks import BoxTrack
from trackmine.geometry.boxes import share_inside
from trackmine.geometry.track_matching import TrackOverlap, overlap_tracks

LOOSE_IOU = 0.3  # a named track's box is often this far off its object
MIN_COVER = 1 / 3  # of an unnamed track's frames, which the detector must confirm to label it
_INSIDE = 0.9  # of a box

_Overlap = TrackOverlap[int, int]  # of an object and a track, by their places in their lists


@dataclass(frozen=True)
class Match:
    """A track as the detector leaves it."""

    track: StoredTrack | None
    """None for an object that mining missed."""
    label: str
    score: float
    boxes: BoxTrack
    """For a track that the user has kept: the detector's alone, to be used where the track has none."""


def match_objects(found: list[FoundObject], stored: list[StoredTrack], classes: Collection[str]) -> list[Match]:
    """Give each object to the tracks that follow it, or to a new one."""
    objects = {place: each.track for place, each in enumerate(found)}
    tracks = {place: each.boxes for place, each in enumerate(stored) if len(each.boxes)}
    overlaps = overlap_tracks(objects, tracks, LOOSE_IOU)
    vetoed = {each.first for each in overlaps if _vetoes(each, stored[each.second], found[each.first].label, classes)}
    owners = _choose_owners(found, stored, overlaps, vetoed, classes)
    kept = {place: boxes for place, boxes in tracks.items() if stored[place].is_kept and stored[place].name}
    labelled: dict[int, list[_Overlap]] = defaultdict(list)
    for overlap in overlap_tracks(objects, kept, best_only=True):
        labelled[overlap.first].append(overlap)
    matches, parts, unwanted = [], defaultdict(list), vetoed | _loose_copies(found)
    for place, each in enumerate(found):
        for owner, part in _share(each.track, owners[place], stored, labelled[place]):
            parts[owner].append(replace(each, track=part))
        if (
            not owners[place]
            and place not in unwanted
            and (rest := _without(each.track, labelled[place])).measured.any()
        ):
            matches.append(Match(None, each.label, each.score, rest))
    taken: dict[int, list[int]] = defaultdict(list)
    for overlap in overlaps:
        if owners[overlap.first] or overlap.first not in vetoed:
            taken[overlap.second] += overlap.frames.tolist()
    for place, own in sorted(parts.items()):
        track, longest = stored[place], max(own, key=lambda part: len(part.track))
        boxes = BoxTrack.join([part.track for part in own])
        if track.is_kept:
            boxes = boxes[~np.isin(boxes.frames, track.deleted)]
        else:
            boxes = _filled(track, boxes, taken[place], has_class=bool(track.name) or track.label == longest.label)
        matches.append(Match(track, longest.label, longest.score, boxes))
    return matches


def _loose_copies(found: list[FoundObject]) -> set[int]:
    """List the objects that are mostly a wider box around a likelier one of their class, as around a pothole's rim."""
    tracks, copies = {place: each.track for place, each in enumerate(found)}, set()
    for overlap in overlap_tracks(tracks, tracks, LOOSE_IOU):
        outer, inner = found[overlap.first], found[overlap.second]
        if outer.label == inner.label and outer.score < inner.score:
            inside = share_inside(
                *(each.track[np.isin(each.track.frames, overlap.frames)].boxes for each in (inner, outer))
            )
            if 2 * np.sum(inside > _INSIDE) > len(outer.track):
                copies.add(overlap.first)
    return copies


def _vetoes(overlap: _Overlap, track: StoredTrack, label: str, classes: Collection[str]) -> bool:
    """Tell whether the user has said that this object is not of its class."""
    denied = track.is_junk or (label in track.rejected if track.name is None else track.name not in classes)
    return denied and 2 * overlap.same >= overlap.shared


def _choose_owners(
    found: list[FoundObject],
    stored: list[StoredTrack],
    overlaps: list[_Overlap],
    vetoed: set[int],
    classes: Collection[str],
) -> dict[int, list[_Overlap]]:
    """Choose each object's tracks. A track may have several objects, one after another."""
    confirmed: dict[int, int] = defaultdict(int)
    for overlap in overlaps:
        confirmed[overlap.second] += overlap.same

    def may_own(overlap: _Overlap) -> bool:
        track, label = stored[overlap.second], found[overlap.first].label
        follows = 2 * len(overlap.frames) >= overlap.shared
        if track.name is not None:
            return track.name in classes and (follows or track.representative_frame in overlap.frames)
        if track.is_junk or label in track.rejected or overlap.first in vetoed:
            return False
        is_confirmed = 2 * overlap.same >= overlap.shared and confirmed[overlap.second] >= MIN_COVER * len(track.boxes)
        return follows if track.label == label else is_confirmed

    def priority(overlap: _Overlap) -> tuple[bool, bool, bool, float]:
        track = stored[overlap.second]
        is_named, agrees = track.name is not None, found[overlap.first].label == (track.name or track.label)
        return is_named, agrees, is_named and track.representative_frame in overlap.frames, float(overlap.ious.sum())

    owners: dict[int, list[_Overlap]] = defaultdict(list)
    owned: dict[int, list[np.ndarray]] = defaultdict(list)
    for overlap in sorted(filter(may_own, overlaps), key=priority, reverse=True):
        track, frames = stored[overlap.second], found[overlap.first].track.frames
        if any(frames[0] <= other[-1] and other[0] <= frames[-1] for other in owned[overlap.second]):
            continue
        # A second track on the same frames stays as it is, unless it has a class and so would label the object twice.
        rivals = [owner.frames for owner in owners[overlap.first]]
        is_repeat = rivals and np.isin(overlap.frames, np.concatenate(rivals)).mean() > 0.5
        if not is_repeat or track.name or track.label:
            owners[overlap.first].append(overlap)
            owned[overlap.second].append(frames)
    return owners


def _share(
    boxes: BoxTrack, owners: list[_Overlap], stored: list[StoredTrack], labelled: list[_Overlap]
) -> Iterator[tuple[int, BoxTrack]]:
    """Cut an object's boxes between the tracks that follow it in turn.

    Each gets a frame of its own: the one that the user was shown or, if another track has that, the nearest.
    """
    anchors: dict[int, _Overlap] = {}
    for owner in sorted(owners, key=lambda each: stored[each.second].representative_frame not in each.frames):
        shown = stored[owner.second].representative_frame
        wanted = shown if shown in owner.frames else owner.frames[len(owner.frames) // 2]
        if len(free := np.setdiff1d(_without(boxes, labelled, owner.second).frames, list(anchors))):
            anchors[int(free[np.abs(free - wanted).argmin()])] = owner
        else:
            yield owner.second, boxes[:0]
    ordered = sorted(anchors.items())
    cuts = [
        np.clip((min(earlier.frames[-1], stop - 1) + max(later.frames[0] - 1, start)) // 2, start, stop - 1)
        for (start, earlier), (stop, later) in pairwise(ordered)
    ]
    for (_, owner), (after, last) in zip(ordered, pairwise([-np.inf, *cuts, np.inf]), strict=False):
        yield owner.second, _without(boxes[(after < boxes.frames) & (boxes.frames <= last)], labelled, owner.second)


def _without(boxes: BoxTrack, labelled: list[_Overlap], owner: int | None = None) -> BoxTrack:
    """Leave out the frames on which a kept track, other than the owner, has a box on the object already."""
    frames = [frame for overlap in labelled if overlap.second != owner for frame in overlap.frames.tolist()]
    return boxes[~np.isin(boxes.frames, frames)]


def _filled(track: StoredTrack, found: BoxTrack, taken: list[int], has_class: bool) -> BoxTrack:
    """Add a track's own boxes where the detector has none, less those on an object that is labelled already.

    Past the last frame on which any model saw the object, flow alone had propagated the box, and it is dropped too.
    A track that did not have the class already only fills the detector's gaps. No track is left without a box.
    """
    own = track.boxes
    is_representative, free = own.frames == track.representative_frame, ~np.isin(own.frames, taken)
    seen = np.concatenate([found.frames, own.frames[(own.measured & free & has_class) | is_representative]])
    within = (seen.min(initial=2**31) <= own.frames) & (own.frames <= seen.max(initial=-1))
    boxes = BoxTrack.join([found, own[free & within]])
    return boxes if len(boxes) else own[is_representative]
