"""The user's corrections of tracks: drawn tracks, moved and deleted boxes, splits and trims.

An edit writes its boxes and crops into `corrections`, and then its rows of `names`, which make it count. So it is
saved whole or not at all, and is undone like any other.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.schemas.tables import CORRECTIONS, NAMES
from trackmine.store.edit_log import STANDING_SQL
from trackmine.store.names import Decision, Edit, changed_since, decision_rows, describe_edit, editing, new_name
from trackmine.store.overlays import in_sequences, register_ids
from trackmine.store.run import Run
from trackmine.store.track_rows import Row, TrackBox, TrackCrop, box_of

Embedding = Sequence[float] | np.ndarray | None


@dataclass(frozen=True)
class Draw:
    """A new track. The first crop is its representative."""

    sequence: str
    name: str
    boxes: Sequence[TrackBox]
    crops: Sequence[TrackCrop]
    embedding: Embedding = None


@dataclass(frozen=True)
class SetBox:
    """A track's box on one frame. None deletes it."""

    track_id: str
    frame: int
    box: Sequence[float] | None


@dataclass(frozen=True)
class Split:
    """A new track takes the boxes from `frame` on, with the label and verdicts, and its crops unless they are given."""

    track_id: str
    frame: int
    crops: Sequence[TrackCrop] = ()
    embedding: Embedding = None


@dataclass(frozen=True)
class Trim:
    """A track keeps the frames from `first` to `last`. An end that is cut stays cut, whatever a model finds there."""

    track_id: str
    first: int
    last: int


@dataclass(frozen=True)
class SetCrops:
    """More crops for a track, such as one that a cut has left without its own. The first becomes its representative."""

    track_id: str
    crops: Sequence[TrackCrop]
    embedding: Embedding = None


Correction = Draw | SetBox | Split | Trim | SetCrops


def correct(
    connection: duckdb.DuckDBPyConnection, run: Run, changes: Iterable[Correction | Decision], seen: str | None = None
) -> Edit:
    """Save corrections and decisions as one edit.

    `seen` is the run's version that the user had before them. If one of the tracks has changed since, none is saved.
    """
    asked = list(changes)
    existing = {change.track_id for change in asked if not isinstance(change, Draw)}
    with editing(connection, run):
        if seen is not None and (stale := changed_since(connection, existing, seen)):
            raise TrackmineError(f"track {min(stale)} has changed meanwhile; nothing was saved, so look at it again")
        decided = decision_rows(connection, run, [change for change in asked if isinstance(change, Decision)])
        edit = run.log("names").next_edit()
        draft = _Draft(connection, run, edit[0], [change for change in asked if not isinstance(change, Decision)])
        names = pa.Table.from_pylist(draft.names, NAMES).select(decided.column_names)
        names = pa.concat_tables([names, decided.cast(names.schema)])
        if not len(names):
            return Edit(0, len(existing))
        if draft.rows:
            rows = pa.Table.from_pylist(draft.rows, CORRECTIONS)
            run.log("corrections").append(rows.drop_columns(["time", "edit"]), edit)
        run.log("names").append(names, edit)
    changed = set(names["track_id"].to_pylist())
    return Edit(
        len(changed), len(existing - changed), id=edit[0], summary=describe_edit(names), tracks=tuple(draft.added)
    )


def track_rows(
    track: Row, boxes: Iterable[Row], crops: Sequence[TrackCrop], embedding: Embedding, embedder: str | None
) -> list[Row]:
    """Give the rows of `corrections` that add a whole track."""
    added = {"action": "add", "label": track.get("label"), "score": track["score"]}
    rows = [added, *(box | {"action": "box"} for box in boxes), *_picture_rows(crops, embedding, embedder)]
    return [row | {"track_id": track["track_id"], "sequence": track["sequence"]} for row in rows]


def _picture_rows(crops: Sequence[TrackCrop], embedding: Embedding, embedder: str | None) -> list[Row]:
    rows = [crop.row() | {"action": "crop", "representative": not index} for index, crop in enumerate(crops)]
    if embedding is not None:
        rows.append({"action": "embed", "embedding": np.asarray(embedding, np.float32), "embedder": embedder})
    return rows


def _crops_on(path: dict[int, Row], crops: Sequence[TrackCrop]) -> list[TrackCrop]:
    """Keep the crops that lie on a path. If none does, the nearest stands in, since every track has a picture."""
    if own := [crop for crop in crops if crop.frame in path]:
        return own
    _, frame, index = min((abs(f - crop.frame), f, index) for f in path for index, crop in enumerate(crops))
    return [crops[index]._replace(frame=frame, box=box_of(path[frame]))]


class _Draft:
    """Turns corrections into the rows of one edit, checking each against the tracks as they stand."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, run: Run, edit: str, changes: list[Correction]) -> None:
        self._connection, self._edit, self._embedder = connection, edit, run.manifest.embedder_stamp
        self.rows: list[Row] = []
        self.names: list[Row] = []
        self.added: list[str] = []
        ids = {change.track_id for change in changes if not isinstance(change, Draw)}
        register_ids(connection, "corrected_now", ids)
        self._tracks = {row["track_id"]: row for row in self._read("SELECT * EXCLUDE (crop) FROM tracks", "true")}
        if absent := ids - self._tracks.keys():
            raise TrackmineError(f"{run.root} has no track {min(absent)!r}; nothing was saved")
        drawn = {change.sequence for change in changes if isinstance(change, Draw)}
        sequences = list(drawn | {track["sequence"] for track in self._tracks.values()})
        connection.register("sequences_now", pa.table({"sequence": pa.array(sequences, pa.string())}))
        self._near = in_sequences(connection, "sequences_now")
        self._paths: dict[str, dict[int, Row]] = {track: {} for track in ids}
        for row in self._read("FROM observations", self._near):
            self._paths[row["track_id"]][row["frame"]] = row
        for change in changes:
            self._apply(change)
        for track_id in {row["track_id"] for row in self.rows} & ids:
            self._finish(self._tracks[track_id])
        self._place()

    def _apply(self, change: Correction) -> None:
        if isinstance(change, Draw):
            self._draw(change)
            return
        track, path = self._tracks[change.track_id], self._paths[change.track_id]
        match change:
            case SetBox(frame=frame, box=None):
                self._delete(track, frame, frame)
            case SetBox(frame=frame, box=box) if box is not None:
                row = _checked(TrackBox(frame, box))
                if frame not in path or not np.allclose(box_of(path[frame]), box, rtol=0, atol=1e-3):
                    path[frame] = row
                    self._note(track, [row | {"action": "box"}])
            case Trim(first=first, last=last):
                if not any(first <= frame <= last for frame in path):
                    raise TrackmineError(f"track {change.track_id} has no box from frame {first} to {last}")
                self._delete(track, None, max((frame for frame in path if frame < first), default=-1))
                self._delete(track, min((frame for frame in path if frame > last), default=-1), None)
            case Split():
                self._split(track, change)
            case SetCrops():
                self._note(track, _picture_rows(change.crops, change.embedding, self._embedder))

    def _draw(self, change: Draw) -> None:
        if not (change.boxes and change.crops):
            raise TrackmineError("a drawn track needs at least one box and one crop")
        path = {int(box.frame): _checked(box) for box in change.boxes}
        named = [{"verdict": "named", "name": new_name(change.name)}]
        self._add({"sequence": change.sequence, "score": 1.0}, path, change.crops, change.embedding, named)

    def _split(self, track: Row, change: Split) -> None:
        path, own = self._paths[change.track_id], f"track_id = {duckdb.ConstantExpression(change.track_id)}"
        tail = {frame: row for frame, row in path.items() if frame >= change.frame}
        if not 0 < len(tail) < len(path):
            raise TrackmineError(f"track {change.track_id} has no boxes on one side of frame {change.frame}")
        verdicts = self._read(f"SELECT track_id, verdict, name FROM ({STANDING_SQL})", own)
        [now] = self._read("FROM categories", own)
        if now["source"] == "model" and now["name"] is None:  # or the new track would lose the model's label
            verdicts.append({"verdict": "renamed", "name": now["category"]})
        embedding = change.embedding
        if embedding is None:
            embedding = next((row["embedding"] for row in self._read("FROM embeddings", own)), None)
        self._add(track, tail, change.crops or self._stored_crops(track), embedding, verdicts)
        self._delete(track, min(tail), None)

    def _add(
        self, like: Row, path: dict[int, Row], crops: Sequence[TrackCrop], embedding: Embedding, verdicts: list[Row]
    ) -> None:
        track = like | {"track_id": "u" + hashlib.sha1(f"{self._edit} {len(self.added)}".encode()).hexdigest()[:15]}
        crops = _crops_on(path, crops)
        self.rows += track_rows(track, path.values(), crops, embedding, self._embedder)
        place = crops[0].row() | {"track_id": track["track_id"], "sequence": track["sequence"]}
        self.names += [verdict | place for verdict in [{"verdict": "corrected"}, *verdicts]]
        self.added.append(track["track_id"])

    def _delete(self, track: Row, first: int | None, last: int | None) -> None:
        """Delete a stretch of frames, if the track has a box on one. None leaves that end open."""
        path = self._paths[track["track_id"]]
        if -1 in (first, last):
            return
        gone = [frame for frame in path if (first is None or first <= frame) and (last is None or frame <= last)]
        for frame in gone:
            del path[frame]
        self._note(track, [{"action": "delete", "frame": first, "last_frame": last}] if gone else [])

    def _finish(self, track: Row) -> None:
        """Mark a track as corrected, and choose another representative if its frame is gone."""
        path, key = self._paths[track["track_id"]], {"track_id": track["track_id"], "sequence": track["sequence"]}
        if path and track["representative_frame"] not in path:
            given = [row for row in self.rows if row["track_id"] == track["track_id"] and row["action"] == "crop"]
            if not given:
                self._note(track, _picture_rows(_crops_on(path, self._stored_crops(track))[:1], None, None))
        self.names.append(key | {"verdict": "corrected"})

    def _place(self) -> None:
        """Tie each row to its recording and to its frame's time, which holds when frames are numbered anew."""
        near = f"WHERE {self._near}"
        frames = self._connection.sql(f"SELECT sequence, frame, time FROM frames {near}").fetchall()
        times = {(sequence, frame): time for sequence, frame, time in frames}
        fingerprints = dict(self._connection.sql(f"SELECT sequence, fingerprint FROM sequences {near}").fetchall())
        for row in self.rows:
            sequence = row["sequence"]
            for frame, time, open_end in (("frame", "frame_time", -math.inf), ("last_frame", "end_time", math.inf)):
                if row.get(frame) is not None and (sequence, row[frame]) not in times:
                    raise TrackmineError(f"the sequence {sequence!r} has no frame {row[frame]}; nothing was saved")
                row[time] = times.get((sequence, row.get(frame)), open_end if row["action"] == "delete" else None)
            row["fingerprint"] = fingerprints.get(sequence)

    def _stored_crops(self, track: Row) -> list[TrackCrop]:
        rows = self._read("FROM crops", f"{self._near} AND track_id = {duckdb.ConstantExpression(track['track_id'])}")
        return sorted(map(TrackCrop.of, rows), key=lambda crop: crop.frame != track["representative_frame"])

    def _note(self, track: Row, rows: list[Row]) -> None:
        self.rows += [row | {"track_id": track["track_id"], "sequence": track["sequence"]} for row in rows]

    def _read(self, sql: str, condition: str) -> list[Row]:
        rows = self._connection.sql(f"FROM ({sql}) SEMI JOIN corrected_now USING (track_id) WHERE {condition}")
        return rows.to_arrow_table().to_pylist()


def _checked(box: TrackBox) -> Row:
    x1, y1, x2, y2 = box.box
    if not (x1 < x2 and y1 < y2 and np.isfinite(box.box).all()):
        raise TrackmineError(f"the box on frame {box.frame} has no area: x1, y1, x2, y2 are {x1}, {y1}, {x2}, {y2}")
    return box.row()
