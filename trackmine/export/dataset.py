"""The images and boxes of an export, and the protocol of the formats that write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol, TextIO

import duckdb

from trackmine.export.frame_choice import BOXES_SQL
from trackmine.files import Location
from trackmine.store.run import select

_MAX_SLUG = 80


class ExportedImage(NamedTuple):
    split: str
    sequence: str
    slug: str
    """The sequence's name, as a file can have it."""
    id: int
    """From 1, over the whole export."""
    place: int
    """From 0, among the exported frames of its sequence and split."""
    frame: int
    time: float
    width: int
    height: int
    locator: str

    @property
    def stem(self) -> str:
        return f"{self.slug}_{self.frame:06}"


class ExportedBox(NamedTuple):
    number: int
    track_id: str
    category: str
    score: float
    doubtful: bool
    x1: float
    y1: float
    x2: float
    y2: float
    mask: dict[str, Any] | None


@dataclass(frozen=True)
class Dataset:
    """The planned frames, whose annotations are read as they are written."""

    connection: duckdb.DuckDBPyConnection
    root: Location
    classes: list[str]
    images: list[ExportedImage]
    """In the order of split, sequence and frame."""
    masks: bool
    incomplete: dict[str, str]
    """The classes whose unnamed objects have no box, each with the reason."""

    @property
    def splits(self) -> list[str]:
        return sorted({image.split for image in self.images})

    def clips(self) -> dict[tuple[str, str], list[ExportedImage]]:
        """Group the images by split and slug."""
        return {key: list(own) for key, own in groupby(self.images, lambda image: (image.split, image.slug))}

    def annotated(self, only: Sequence[ExportedImage] = ()) -> Iterator[tuple[ExportedImage, list[ExportedBox]]]:
        """Yield each image, or `only` some, in order, with every exported track that it shows."""
        frames = f"(FROM planned WHERE id IN {[image.id for image in only]})" if only else "planned"
        answer = select(
            self.connection,
            f"""
            SELECT id, number, track_id, category, round(score::DOUBLE, 3), doubtful,
                round(COLUMNS('^[xy][12]$')::DOUBLE, 2), {"mask" if self.masks else "NULL"}
            FROM ({BOXES_SQL.format(frames=frames)}) ORDER BY id, number
            """,
        )
        rows = (row for batch in answer for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
        row = next(rows, None)
        for image in only or self.images:
            annotations = []
            while row and row[0] == image.id:
                annotations.append(ExportedBox._make(row[1:]))
                row = next(rows, None)
            yield image, annotations

    @contextmanager
    def text(self, path: str) -> Iterator[TextIO]:
        with (self.root / path).staged() as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file

    def write_lines(self, path: str, lines: Iterable[str]) -> None:
        with self.text(path) as file:
            file.writelines(f"{line}\n" for line in lines)


class LabelFormat(Protocol):
    consecutive: bool
    """Whether it is for trackers, and so needs every frame."""
    marks_doubt: bool
    """Whether it can mark a box to be ignored."""

    def image_path(self, image: ExportedImage) -> str: ...

    def label_paths(self, dataset: Dataset) -> list[str]:
        """List every file that `write_labels` writes."""

    def write_labels(self, dataset: Dataset) -> None: ...


def list_images(connection: duckdb.DuckDBPyConnection) -> list[ExportedImage]:
    slug = slugs(name for (name,) in connection.sql("SELECT sequence FROM sequences").fetchall())
    rows = connection.sql(
        """
        SELECT split, sequence, id, row_number() OVER (PARTITION BY split, sequence ORDER BY frame) - 1,
            frame, time, width, height, locator
        FROM planned ORDER BY id
        """
    )
    return [ExportedImage(split, sequence, slug[sequence], *rest) for split, sequence, *rest in rows.fetchall()]


def slugs(names: Iterable[str]) -> dict[str, str]:
    """Give each name a plain file name. They differ even on a disk that ignores letter case."""
    found = {}
    used: Counter[str] = Counter()
    for name in sorted(names):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-")[-_MAX_SLUG:] or "sequence"
        used[slug.lower()] += 1
        found[name] = slug if used[slug.lower()] == 1 else f"{slug}--{used[slug.lower()]}"
    return found
