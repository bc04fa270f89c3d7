"""Prefers a whole to its parts, and the members of a group to the group."""

from collections.abc import Sequence

import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.boxes import areas, share_inside, sizes
from trackmine.tracking.segments import Segment

INSIDE = 0.8  # of a part's box and of its mask
WHOLE_SHARE = 0.85  # of a part's score, that its whole needs in order to take its place
SPECK = 0.03  # of a box's area. So small a thing may only lie on the other, and yields only to a better score.
MIN_WHOLE = 0.5  # and the score that it needs in any case, or a house would take the place of its windows
OPENING = 0.7  # of a whole's hollow, that its opening fills
MEMBER_SHARE, MIN_MEMBER = 0.9, 0.2  # of a group's score and of its pixels, that each of its members has
GROUP_COVER = 0.8  # of a group's mask
MIN_PART = 0.3  # of a box's area. A worse box around so large a part is a rough copy of it.


def without_parts(segments: Sequence[Segment], scores: np.ndarray) -> np.ndarray:
    """Tell which segments are neither a group, a part of a likely whole, nor a rough outline around a likelier one."""
    boxes, kept = np.array([each.box for each in segments]).reshape(-1, 4), np.ones(len(segments), bool)
    area = areas(boxes)
    nested = (share_inside(boxes[:, None], boxes[None]) > INSIDE) & (area[:, None] < area[None])
    for whole in np.argsort(area).tolist():
        parts = np.flatnonzero(nested[:, whole] & kept & (scores >= MEMBER_SHARE * scores[whole]))
        kept[whole] = not _is_group(segments[whole], [segments[part] for part in parts.tolist()])
    for part, whole in sorted(np.argwhere(nested).tolist(), key=lambda pair: -scores[pair].max()):
        if kept[part] and kept[whole] and _share_on(segments[part], segments[whole]) > INSIDE:
            share = WHOLE_SHARE if area[part] > SPECK * area[whole] else 1
            if scores[whole] >= max(MIN_WHOLE, share * scores[part]):
                kept[part] = False
            elif scores[whole] < scores[part] and area[part] > MIN_PART * area[whole]:
                kept[whole] = False
    return kept


def _is_group(whole: Segment, parts: list[Segment]) -> bool:
    """Tell whether a segment is only some things of a size that touch: together they make up nearly all of it."""
    members = [part for part in parts if MIN_MEMBER < _pixels(part) / _pixels(whole) < 1 - MIN_MEMBER]
    covered = np.zeros_like(whole.mask)
    for each in members:
        masks.paint(covered, _within(each, whole), each.mask)
    return len(members) > 1 and covered[whole.mask].mean() > GROUP_COVER


def _pixels(segment: Segment) -> float:
    return float(areas(segment.box) * segment.mask.mean())


def _within(part: Segment, whole: Segment) -> np.ndarray:
    """Give a part's box in the pixels of the whole's mask."""
    return (part.box - np.tile(whole.box[:2], 2)) * np.tile(whole.mask.shape[::-1] / sizes(whole.box), 2)


def _share_on(part: Segment, whole: Segment) -> float:
    """A hollow whole's opening counts as on it. What is only seen through the opening is smaller, and does not."""
    hull = masks.convex_hull(whole.mask)
    fills_it = _pixels(part) > OPENING * areas(whole.box) * (hull & ~whole.mask).mean()
    outline = hull if fills_it else whole.mask
    return float(masks.values_under(outline, _within(part, whole), part.mask).mean())
