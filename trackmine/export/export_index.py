"""Reads an export's own record of itself: which frame each image is, and which boxes it was given."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.export.corrected_files import CorrectedBox, CorrectedImage
from trackmine.export.writer import BOXES_FILE, FRAMES_FILE
from trackmine.files import Location
from trackmine.geometry.boxes import clip, sizes
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.store.user_csv import read_user_csv

FrameKey = tuple[str, int]
"""A sequence's name and a frame's number."""

_FOLDERS_UP = 4  # from a label file to its export's root


@dataclass(frozen=True)
class ExportedBox:
    track_id: str
    category: str
    """Empty for a track that has none."""
    box: np.ndarray
    doubtful: bool = False
    is_users: bool = False
    """Whether the user gave the track its category."""


class ExportIndex:
    """The `frames.csv` in `export`, or else the nearest one at or above the folder of a label file."""

    def __init__(self, labels: Location, export: Location | None) -> None:
        folders = [labels.parent]
        while len(folders) < _FOLDERS_UP and folders[-1].parent.name:
            folders.append(folders[-1].parent)
        files = [folder / FRAMES_FILE for folder in folders]
        if export:
            files = [export if export.name.lower().endswith(".csv") else export / FRAMES_FILE]
        if not (file := next((file for file in files if file.exists()), None)):
            where = f"{files[0]} does not exist" if export else f"no {FRAMES_FILE} lies beside {labels}, or above it"
            raise TrackmineError(f"{where}; give --export, the folder that `trackmine export` wrote")
        self.file = file
        self._frames: dict[PurePosixPath, FrameKey] = {}
        for row in read_user_csv(file, ["image", "sequence", "frame"]):
            if not re.fullmatch(r"\d{1,9}(\.0*)?", row["frame"]):
                raise TrackmineError(f"{file}, line {row.line}: {row['frame']!r} is not a frame's number")
            self._frames[_path(row["image"])] = row["sequence"], int(float(row["frame"]))
        self._by_ending: dict[tuple[str, ...], list[FrameKey]] = defaultdict(list)
        for path, key in self._frames.items():
            for ending in _endings(path):
                self._by_ending[ending].append(key)

    def boxes(self) -> dict[FrameKey, list[ExportedBox]] | None:
        """Read the boxes as they were exported. None for an export that has no record of them."""
        if not (file := self.file.parent / BOXES_FILE).exists():
            return None
        try:
            return _by_frame(pq.read_table(pa.BufferReader(file.read_bytes())))
        except pa.ArrowException as error:
            raise TrackmineError(f"{file} is damaged ({error}); export again") from None

    def locate(
        self, connection: duckdb.DuckDBPyConnection, images: list[CorrectedImage]
    ) -> tuple[dict[FrameKey, list[CorrectedBox]], list[str]]:
        """Give each image's boxes to its frame, in that frame's pixels, and list the images that are not exported."""
        keys = [self._key(image.name, len(images)) for image in images]
        rows = _on_frames(connection, "SELECT sequence, frame, width, height FROM frames", filter(None, keys))
        frame_sizes = {(row["sequence"], row["frame"]): (row["width"], row["height"]) for row in rows.to_pylist()}
        located: dict[FrameKey, list[CorrectedBox]] = {}
        for key, image in zip(keys, images, strict=True):
            if key is None:
                continue
            if key not in frame_sizes:
                raise TrackmineError(f"{self.file} is of another run: this one has no frame {key[1]} of {key[0]!r}")
            if key in located:
                raise TrackmineError(f"the labels list {image.name} twice; keep one")
            scale = np.tile(np.divide(frame_sizes[key], image.size or frame_sizes[key]), 2)
            located[key] = [each._replace(box=clip(each.box * scale, *frame_sizes[key])) for each in image.boxes]
            if strays := [old for old, new in zip(image.boxes, located[key], strict=True) if sizes(new.box).min() <= 0]:
                corners = ", ".join(f"{edge:g}" for edge in strays[0].box)
                raise TrackmineError(f"{image.name}: the box {corners} covers none of the image; fix it or delete it")
        return located, [str(image.name) for key, image in zip(keys, images, strict=True) if key is None]

    def _key(self, name: str | int, count: int) -> FrameKey | None:
        """Find an image by as much of the end of its path as the export has. Its suffix may have changed."""
        if isinstance(name, int):
            return self._folder_of(count)[name]
        found = next((self._by_ending[end] for end in _endings(_path(name)) if end in self._by_ending), [])
        if found[1:]:
            raise TrackmineError(f"{name} could be any of {len(found)} images in {self.file}; keep its folders")
        return found[0] if found else None

    def _folder_of(self, count: int) -> list[FrameKey]:
        """Find the frames of a task that numbers its images: those of the one folder that has so many."""
        if count not in self._tasks:
            raise TrackmineError(
                f"the labels number {count} frames and name none, and no one folder in {self.file} has so many; "
                "export them as CVAT for images 1.1"
            )
        return self._tasks[count]

    @cached_property
    def _tasks(self) -> dict[int, list[FrameKey]]:
        folders = defaultdict(list)
        for path in sorted(self._frames):
            folders[path.parent].append(self._frames[path])
        counts = Counter(map(len, folders.values()))
        return {len(keys): keys for keys in folders.values() if counts[len(keys)] == 1}


def current_boxes(
    connection: duckdb.DuckDBPyConnection, frames: Collection[FrameKey]
) -> dict[FrameKey, list[ExportedBox]]:
    """Read the boxes that the run has on some frames now, cut to the frame as an export's are."""
    sql = """
        SELECT sequence, frame, track_id, category,
            coalesce(source = 'user' AND name IS NOT NULL, false) AS is_users,
            greatest(x1, 0) AS x1, greatest(y1, 0) AS y1, least(x2, width) AS x2, least(y2, height) AS y2
        FROM observations JOIN categories USING (track_id) JOIN frames USING (sequence, frame)
    """
    return _by_frame(_on_frames(connection, sql, frames))


def _on_frames(connection: duckdb.DuckDBPyConnection, sql: str, frames: Iterable[FrameKey]) -> pa.Table:
    rows = [{"sequence": sequence, "frame": frame} for sequence, frame in frames]
    connection.register("asked_frames", pa.Table.from_pylist(rows, pa.schema({"sequence": "string", "frame": "int32"})))
    return connection.sql(f"FROM ({sql}) SEMI JOIN asked_frames USING (sequence, frame)").to_arrow_table()


def _by_frame(table: pa.Table) -> dict[FrameKey, list[ExportedBox]]:
    boxes = defaultdict(list)
    for row in table.sort_by("track_id").to_pylist():
        box, flags = (
            np.array([row[edge] for edge in BOX_COLUMNS]),
            (row.get(key, False) for key in ("doubtful", "is_users")),
        )
        boxes[row["sequence"], row["frame"]].append(ExportedBox(row["track_id"], row["category"] or "", box, *flags))
    return boxes


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _endings(path: PurePosixPath) -> list[tuple[str, ...]]:
    """List the path without its suffix, and then without more and more of its folders."""
    parts = (*path.parent.parts, path.stem)
    return [parts[start:] for start in range(len(parts))]
