"""The stored pictures of tracks. None of them needs the video."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import duckdb

from trackmine.report.catalogue import Json
from trackmine.store.run import select


def placements(connection: duckdb.DuckDBPyConnection) -> dict[str, Json]:
    """For each track of the view `wanted`: its box as shares of the representative frame, and that frame's time."""
    rows = connection.sql(
        """
        WITH shown AS (SELECT track_id, sequence, frame FROM cards SEMI JOIN wanted USING (track_id))
        SELECT track_id, time, width / height,
            [round(share::DOUBLE, 4) FOR share IN [x1 / width, y1 / height, x2 / width, y2 / height]]
        FROM observations JOIN shown USING (track_id, sequence, frame) JOIN frames USING (sequence, frame)
        """
    )
    return {
        track: {"time": round(time, 2), "aspect": round(aspect, 4), "box": box}
        for track, time, aspect, box in rows.fetchall()
    }


def crops(connection: duckdb.DuckDBPyConnection, among: str) -> Iterator[tuple[str, bytes]]:
    """The representative crop of each track in a table or view."""
    sql = f"SELECT track_id, crop FROM stored_tracks SEMI JOIN {among} USING (track_id) WHERE crop IS NOT NULL"
    for batch in select(connection, sql):
        yield from zip(batch["track_id"].to_pylist(), batch["crop"].to_pylist(), strict=True)


def thumbnails(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, int, bytes]]:
    """The sequence, number and picture of each representative frame of the view `wanted`."""
    sql = """
        SELECT sequence, frame, thumbnail FROM keyframes
        SEMI JOIN (SELECT sequence, frame FROM cards SEMI JOIN wanted USING (track_id)) USING (sequence, frame)
    """
    for batch in select(connection, sql):
        yield from (row for row in zip(*(column.to_pylist() for column in batch.columns), strict=True) if row[2])


class CropShelf:
    """Every track's crop in one scratch file. Parquet would decode a whole row group for each."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, file: IO[bytes]) -> None:
        self._file = file
        self._places = {track: (file.tell(), file.write(crop)) for track, crop in crops(connection, "cards")}

    def crop(self, track_id: str) -> bytes:
        start, length = self._places[track_id]
        self._file.seek(start)
        return self._file.read(length)


@contextmanager
def shelve_crops(connection: duckdb.DuckDBPyConnection) -> Iterator[CropShelf]:
    with tempfile.TemporaryFile() as file:
        yield CropShelf(connection, file)
