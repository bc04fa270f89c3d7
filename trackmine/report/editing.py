"""What the page of `review` can change: names, verdicts and boxes."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from trackmine.apart import ChildDied, ChildProcess
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import sizes
from trackmine.report.catalogue import Json
from trackmine.report.footage import FootageIndex
from trackmine.report.live_run import LiveRun
from trackmine.report.prompting import REACH_SECONDS, boxes_at_point, embed_crop, track_box, track_crop
from trackmine.report.server import Handlers
from trackmine.report.track_pictures import Trajectory, read_trajectories
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.store import history
from trackmine.store.corrections import Correction, Draw, SetBox, SetCrops, Split, Trim, correct
from trackmine.store.embedders import table_embedder
from trackmine.store.names import Decision, new_name, record_with
from trackmine.store.picking import tracks_of_cluster
from trackmine.store.run import open_run
from trackmine.store.track_rows import TrackCrop

Share = Annotated[float, Field(ge=-1e-6, le=1 + 1e-6)]
ShareBox = tuple[Share, Share, Share, Share]
_Result = TypeVar("_Result")

MIN_SIDE = 2  # pixels of a box


class ModelProcess:
    """Calls functions that load models, one at a time, in a child that keeps them loaded and never meets faiss."""

    def __init__(self) -> None:
        self._child, self._lock = ChildProcess(), threading.Lock()

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        with self._lock:
            try:
                return self._child.call(function, *arguments)
            except ChildDied as cause:
                raise TrackmineError(f"the process that runs the model ended with {cause}") from None

    def close(self) -> None:
        self._child.close()


class Editing:
    """Each edit names its `tab`, and the revision that the tab had `seen`. Points and boxes are shares of a frame."""

    def __init__(self, live: LiveRun, models: ModelProcess) -> None:
        self._live, self._models = live, models

    def handlers(self) -> Handlers:
        methods = (self.edit, self.undo, self.redo, self.box, self.split, self.trim, self.segment, self.draw)
        return {f"POST /api/{method.__name__}": method for method in methods}

    def edit(
        self,
        tab: str,
        seen: int,
        verdict: Literal["named", "rejected", "junk", "cleared"],
        name: str | None = None,
        tracks: tuple[str, ...] = (),
        groups: tuple[str, ...] = (),
        undecided_only: bool = False,
    ) -> Json:
        """Give tracks and groups a verdict. Tracks that others changed meanwhile are left alone, and counted."""
        if verdict != "rejected" and (verdict == "named") == (name is None):
            raise ValueError("`named` needs a name, and `junk` and `cleared` take none")
        live = self._live
        with live.lock:
            live.catch_up()
            changes = live.changed_elsewhere(tab, seen)
            concerned = set(tracks)
            if undecided_only:
                cards = live.catalogue.cards(tracks)
                tracks = tuple(card["track_id"] for card in cards if card["verdict"] is None)
            decisions = {track: Decision(track, verdict, name) for track in tracks}
            for key in groups:
                kind, _, value = key.partition(":")
                concerned.update(members := live.catalogue.members(key))
                if kind == "cluster":
                    members = tracks_of_cluster(live.connection, int(value), verdict == "cleared", name)
                if kind == "category":
                    concerned.update(track for track, former in changes if former == value)
                renames = kind == "category" and verdict == "named"
                decisions |= {track: Decision(track, "renamed" if renames else verdict, name) for track in members}
            stale = concerned.intersection(track for track, _ in changes)
            kept = [decision for track, decision in decisions.items() if track not in stale]
            edit = record_with(live.connection, live.run, kept, live.version)
            live.catch_up(tab)
        return {"edit": edit.id, "changed": edit.changed, "stale": len(stale) + edit.stale}

    def undo(self, tab: str, prefer: list[str]) -> Json:
        """Take back the latest of a tab's edits, or else of the run's."""
        return self._travel(history.undo, tab, prefer)

    def redo(self, tab: str, edit: str) -> Json:
        return self._travel(history.redo, tab, [edit])

    def box(self, tab: str, seen: int, track_id: str, frame: int, box: ShareBox | None) -> Json:
        """Move or resize a track's box on one frame, or delete it."""
        shown, path = self._track(track_id)
        if box is None:
            return self._correct(
                tab, seen, SetBox(track_id, frame, None), *self._new_crops(track_id, shown, path, path.frames != frame)
            )
        pixels = _pixels(self._live.footage.index(path.sequence), frame, box)
        crops = [SetCrops(track_id, *found)] if frame == shown and (found := self._crop(path, frame, pixels)) else []
        return self._correct(tab, seen, SetBox(track_id, frame, pixels.tolist()), *crops)

    def split(self, tab: str, seen: int, track_id: str, frame: int) -> Json:
        """Give the boxes from a frame on to a new track."""
        shown, path = self._track(track_id)
        head, tail = (
            self._new_crops(track_id, shown, path, kept) for kept in (path.frames < frame, path.frames >= frame)
        )
        split = Split(track_id, frame, tail[0].crops, tail[0].embedding) if tail else Split(track_id, frame)
        return self._correct(tab, seen, split, *head)

    def trim(self, tab: str, seen: int, track_id: str, first: int | None = None, last: int | None = None) -> Json:
        shown, path = self._track(track_id)
        first, last = int(path.frames[0]) if first is None else first, int(path.frames[-1]) if last is None else last
        crops = self._new_crops(track_id, shown, path, (path.frames >= first) & (path.frames <= last))
        return self._correct(tab, seen, Trim(track_id, first, last), *crops)

    def segment(self, sequence: str, frame: int, point: tuple[Share, Share]) -> list[list[float]]:
        """Offer boxes for a click."""
        index = self._live.footage.index(sequence)
        size = index.sizes[index.row(frame)]
        boxes = self._models.call(boxes_at_point, self._proposer(), index, frame, point * size)
        return (boxes / np.tile(size, 2)).tolist()

    def draw(self, tab: str, seen: int, sequence: str, frame: int, box: ShareBox, name: str) -> Json:
        """Track a box both ways, and save it as a named track."""
        index, name = self._live.footage.index(sequence), new_name(name)
        pixels = _pixels(index, frame, box)
        drawn = self._models.call(track_box, self._proposer(), self._embedder(), index, frame, pixels)
        return self._correct(tab, seen, Draw(sequence, name, drawn.boxes, drawn.crops, drawn.embedding)) | {
            "first_frame": drawn.boxes[0].frame,
            "last_frame": drawn.boxes[-1].frame,
            "note": f"Tracking stops after {REACH_SECONDS} s; autolabel finds the rest" if drawn.cut_short else None,
        }

    def _track(self, track_id: str) -> tuple[int, Trajectory]:
        """A track's representative frame, and its boxes."""
        with self._live.lock:
            if not (cards := self._live.catalogue.cards([track_id])):
                raise TrackmineError("the track is gone")
            return cards[0]["frame"], read_trajectories(self._live.connection, cards)[track_id]

    def _new_crops(self, track_id: str, shown: int, path: Trajectory, kept: np.ndarray) -> list[SetCrops]:
        """A picture for a part of a track that lacks the representative frame, since that may show another object."""
        if shown in path.frames[kept] or not kept.any():
            return []
        rows = np.flatnonzero(kept & path.measured if (kept & path.measured).any() else kept)
        found = self._crop(path, int(path.frames[row := rows[len(rows) // 2]]), path.boxes[row])
        return [SetCrops(track_id, *found)] if found else []

    def _crop(self, path: Trajectory, frame: int, box: np.ndarray) -> tuple[list[TrackCrop], np.ndarray | None] | None:
        """A crop and its embedding. None without the recording or the embedder: the stored ones then stand in."""
        index, embedder = self._live.footage.index(path.sequence), self._embedder()
        try:
            crop = track_crop(index, index.row(frame), box)
            return [crop], self._models.call(embed_crop, embedder, crop) if embedder else None
        except TrackmineError:
            return None

    def _correct(self, tab: str, seen: int, change: Correction, *crops: SetCrops) -> Json:
        live = self._live
        with live.lock:
            live.catch_up()
            if not isinstance(change, Draw) and change.track_id in dict(live.changed_elsewhere(tab, seen)):
                return {"edit": None, "stale": 1}
            edit = correct(live.connection, live.run, [change, *crops], live.version)
            live.catch_up(tab)
        return {"edit": edit.id, "track_id": edit.tracks[0] if edit.tracks else None}

    def _travel(self, move: Callable[..., Any], tab: str, prefer: list[str]) -> Json:
        live = self._live
        with live.lock:
            live.catch_up()
            edit = move(live.run, prefer)
            live.catch_up(tab)
        return {"edit": edit.id, "description": edit.summary}

    def _embedder(self) -> ModelVersion | None:
        run = open_run(self._live.run)
        return table_embedder(run) if run.manifest.models else None

    def _proposer(self) -> ModelVersion:
        return self._live.run.manifest.models.get("proposer") or ModelVersion(id=MiningSettings().proposer, revision="")


def _pixels(index: FootageIndex, frame: int, box: ShareBox) -> np.ndarray:
    pixels = np.clip(box, 0, 1) * np.tile(index.sizes[index.row(frame)], 2)
    if sizes(pixels).min() < MIN_SIDE:
        raise TrackmineError(f"a box is at least {MIN_SIDE} pixels wide and high")
    return pixels
