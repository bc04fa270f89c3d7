"""What every format is written from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, TextIO

import duckdb

from trackmine.export.plan import BOXES_SQL
from trackmine.files import Location
from trackmine.store.run import select

_MAX_SLUG = 80


class Picture(NamedTuple):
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


class Annotation(NamedTuple):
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
    pictures: list[Picture]
    """In the order of split, sequence and frame."""
    masks: bool

    @property
    def splits(self) -> list[str]:
        return sorted({picture.split for picture in self.pictures})

    def clips(self) -> dict[tuple[str, str], list[Picture]]:
        """The pictures of each split and slug."""
        return {key: list(own) for key, own in groupby(self.pictures, lambda picture: (picture.split, picture.slug))}

    def annotated(self) -> Iterator[tuple[Picture, list[Annotation]]]:
        """Each picture, in order, with every exported track that it shows."""
        answer = select(
            self.connection,
            f"""
            SELECT id, number, track_id, category, round(score::DOUBLE, 3), doubtful,
                round(COLUMNS('^[xy][12]$')::DOUBLE, 2), {"mask" if self.masks else "NULL"}
            FROM ({BOXES_SQL.format(frames="planned")}) ORDER BY id, number
            """,
        )
        rows = (row for batch in answer for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
        row = next(rows, None)
        for picture in self.pictures:
            annotations = []
            while row and row[0] == picture.id:
                annotations.append(Annotation._make(row[1:]))
                row = next(rows, None)
            yield picture, annotations

    @contextmanager
    def text(self, path: str) -> Iterator[TextIO]:
        with (self.root / path).staged() as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file

    def write_lines(self, path: str, lines: Iterable[str]) -> None:
        with self.text(path) as file:
            file.writelines(f"{line}\n" for line in lines)


def list_pictures(connection: duckdb.DuckDBPyConnection) -> list[Picture]:
    slug = slugs(name for (name,) in connection.sql("SELECT sequence FROM sequences").fetchall())
    rows = connection.sql(
        """
        SELECT split, sequence, id, row_number() OVER (PARTITION BY split, sequence ORDER BY frame) - 1,
            frame, time, width, height, locator
        FROM planned ORDER BY id
        """
    )
    return [Picture(split, sequence, slug[sequence], *rest) for split, sequence, *rest in rows.fetchall()]


def slugs(names: Iterable[str]) -> dict[str, str]:
    """A plain file name for each name. They differ even on a disk that ignores letter case."""
    found = {}
    used: Counter[str] = Counter()
    for name in sorted(names):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-")[-_MAX_SLUG:] or "sequence"
        used[slug.lower()] += 1
        found[name] = slug if used[slug.lower()] == 1 else f"{slug}--{used[slug.lower()]}"
    return found
