"""Turns a corrected label file into the user's edits, by comparing it with what was exported.

Only what differs is taken, so a file that comes back unchanged changes nothing, whatever has happened to the run since.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import duckdb
import numpy as np

from trackmine.export.corrected_files import CorrectedBox, CorrectedFile
from trackmine.export.export_index import ExportedBox, ExportIndex, FrameKey, current_boxes
from trackmine.geometry.boxes import iou_matrix
from trackmine.store.corrections import SetBox
from trackmine.store.names import Decision, clean_name

MOVED_IOU = 0.3  # a box that overlaps an exported one of its class this much is that one, moved
SAME_IOU = 0.5  # the same, for one of another class, or one that was not exported
ROUNDING = 1.0  # pixels by which a tool may shift an edge that nobody touched


@dataclass
class NewTrack:
    sequence: str
    name: str
    boxes: dict[int, np.ndarray]
    """By frame."""

    @property
    def middle(self) -> int:
        return sorted(self.boxes)[len(self.boxes) // 2]


@dataclass
class LabelChanges:
    edits: list[SetBox | Decision] = field(default_factory=list)
    new_tracks: list[NewTrack] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Of the boxes that were `added`, `moved`, `relabelled` and `deleted`, and of new `crowds`."""


def compare_labels(
    connection: duckdb.DuckDBPyConnection,
    index: ExportIndex,
    corrected: CorrectedFile,
    frames: dict[FrameKey, list[CorrectedBox]],
) -> LabelChanges:
    """Find the edits that make the run agree with the corrected `frames`."""
    declared = {clean_name(name) for name in corrected.classes if name.strip()}
    current = current_boxes(connection, frames)
    exported = index.boxes() or {key: [box for box in own if box.category in declared] for key, own in current.items()}
    comparison = _Comparison(declared, Counter(box.track_id for own in exported.values() for box in own))
    for key, boxes in frames.items():
        returned = [box._replace(category=clean_name(box.category)) for box in boxes]
        comparison.add_frame(key, exported.get(key, []), returned, current.get(key, []))
    return comparison.finish()


class _Comparison:
    """Gathers each frame's differences, and then decides which of them hold for a whole track."""

    def __init__(self, declared: set[str], exported_counts: Counter[str]) -> None:
        self._declared, self._exported_counts = declared, exported_counts
        self._changes = LabelChanges()
        self._fates: dict[str, list[tuple[FrameKey, ExportedBox, CorrectedBox | None]]] = defaultdict(list)
        self._new: dict[tuple[object, ...], NewTrack] = {}

    def add_frame(
        self, key: FrameKey, exported: list[ExportedBox], returned: list[CorrectedBox], current: list[ExportedBox]
    ) -> None:
        now = {box.track_id: box for box in current}
        unseen = [now[track_id] for track_id in sorted(now.keys() - {box.track_id for box in exported})]
        pairs, added = _pair(exported, returned, MOVED_IOU)
        for old, new in pairs:
            if new is None and old.category not in self._declared:
                continue
            if live := now.get(old.track_id) or _successor(old, unseen):
                if new is None and not (live.category or old.doubtful):  # it has been rejected already
                    continue
                live = replace(live, category=live.category or old.category, doubtful=old.doubtful)
                self._fates[live.track_id].append((key, live, new and _rebased(old, new, live)))
            elif new and not (new.category == old.category and _is_unmoved(old, new)):
                added.append(new)
        self._changes.counts["crowds"] += sum(bool(box.crowd) for box in added)
        # A box may be in the run already: from a later `autolabel`, or from an earlier import of this file.
        added = [box for box in added if not box.crowd]
        for name in sorted({box.category for box in added}):
            known = [box for box in unseen if box.category == name]
            pairs, fresh = _pair(known, [box for box in added if box.category == name], SAME_IOU)
            for old, new in pairs:
                if new is not None:
                    self._move(key, old, new)
            for box in fresh:
                self._draw(key, box, "added")

    def finish(self) -> LabelChanges:
        changes = self._changes
        for track_id, fates in self._fates.items():
            first = fates[0][1]
            names = {new.category for *_, new in fates if new is not None}
            if not names and not first.is_users and len(fates) >= self._exported_counts[track_id]:
                changes.edits.append(Decision(track_id, "rejected", first.category))
                changes.counts["deleted"] += len(fates)
                continue
            name = names.pop() if len(names) == 1 else first.category
            is_confirmed = not first.is_users and any(
                old.doubtful and new and new.crowd is False for _, old, new in fates
            )
            if is_renamed := name != first.category or is_confirmed:
                changes.edits.append(Decision(track_id, "named", name))
            for key, old, new in fates:
                if new is not None and new.category == name:
                    changes.counts["relabelled"] += is_renamed
                    self._move(key, old, new)
                    continue
                changes.edits.append(SetBox(track_id, key[1], None))
                if new is None:
                    changes.counts["deleted"] += 1
                else:
                    self._draw(key, new._replace(track=track_id), "relabelled")
        changes.new_tracks = list(self._new.values())
        return changes

    def _move(self, key: FrameKey, old: ExportedBox, new: CorrectedBox) -> None:
        if not _is_unmoved(old, new):
            self._changes.edits.append(SetBox(old.track_id, key[1], tuple(new.box.tolist())))
            self._changes.counts["moved"] += 1

    def _draw(self, key: FrameKey, new: CorrectedBox, count_as: str) -> None:
        """Add a box to the new track that the file gives it, or to one of its own."""
        sequence, frame = key
        identity: tuple[object, ...] = (sequence, new.category, new.track)
        if new.track is None or (identity in self._new and frame in self._new[identity].boxes):
            identity = (len(self._new),)
        self._new.setdefault(identity, NewTrack(sequence, new.category, {})).boxes[frame] = new.box
        self._changes.counts[count_as] += 1


def _pair(
    old: list[ExportedBox], new: list[CorrectedBox], min_iou: float
) -> tuple[list[tuple[ExportedBox, CorrectedBox | None]], list[CorrectedBox]]:
    """Give each old box its counterpart or None, and list the new boxes that are left."""
    chosen: dict[int, int] = {}
    if old and new:
        from scipy.optimize import linear_sum_assignment  # half a second, which `export` can do without

        ious = iou_matrix(np.array([each.box for each in old]), np.array([each.box for each in new]))
        same_class = np.array([[first.category == second.category for second in new] for first in old])
        same_track = np.array([[first.track_id == second.track for second in new] for first in old])
        allowed = same_track | (ious >= np.where(same_class, min_iou, SAME_IOU))
        rows, columns = linear_sum_assignment(allowed * (ious**2 + same_track + 0.1 * same_class), maximize=True)
        chosen = {row: column for row, column in zip(rows, columns, strict=True) if allowed[row, column]}
    pairs = [(each, new[chosen[row]] if row in chosen else None) for row, each in enumerate(old)]
    return pairs, [each for column, each in enumerate(new) if column not in chosen.values()]


def _rebased(old: ExportedBox, new: CorrectedBox, live: ExportedBox) -> CorrectedBox:
    """Take from the file what it changed, and from the run what the file left as it was exported."""
    category = live.category if new.category == old.category else new.category
    return new._replace(category=category, box=live.box if _is_unmoved(old, new) else new.box)


def _successor(old: ExportedBox, unseen: list[ExportedBox]) -> ExportedBox | None:
    """Find the box that has taken the place of one whose track `autolabel` has since replaced."""
    alike = (box for box in unseen if box.category == old.category and not box.is_users)
    return next((box for box in alike if iou_matrix(box.box[None], old.box[None]).item() >= SAME_IOU), None)


def _is_unmoved(old: ExportedBox, new: CorrectedBox) -> bool:
    return bool(np.abs(old.box - new.box).max() <= ROUNDING)
