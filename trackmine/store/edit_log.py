"""The tables `names` and `corrections` as logs: one immutable file an edit, named by its time."""

import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.tables import TABLES

# A reader opens at most about this many files: the rest come from a snapshot.
SNAPSHOT_EVERY = 50

Tracks = set[str] | None

_TIME_FORMAT = "%Y%m%dT%H%M%S.%f%z"
_DATED = re.compile(r"\d{8}T\d{6}\.\d{6}(?=-)")

# The edits that have been undone, and not redone since.
UNDONE_SQL = """
    SELECT edit FROM names WHERE verdict IN ('undone', 'redone') GROUP BY edit HAVING arg_max(verdict, time) = 'undone'
"""

# The rows of the edits that stand.
LIVE_SQL = f"FROM names WHERE verdict NOT IN ('undone', 'redone') AND edit NOT IN ({UNDONE_SQL})"

# The verdicts in force. The latest name or junk verdict wins, a rejection holds until the track is given the rejected
# name, and clearing a track cancels all that came before.
STANDING_SQL = f"""
    {LIVE_SQL} AND verdict != 'corrected'
    WINDOW track AS (PARTITION BY track_id), subject AS (PARTITION BY track_id, name, verdict = 'junk')
    QUALIFY coalesce(time > max(time) FILTER (verdict = 'cleared') OVER track, true)
        AND time = max(time) OVER subject
        AND (verdict = 'rejected' OR time = max(time) FILTER (verdict != 'rejected') OVER track)
"""

# The tracks that hold some of the user's work.
TOUCHED_SQL = f"""
    SELECT track_id, sequence FROM ({STANDING_SQL})
    UNION SELECT track_id, sequence FROM ({LIVE_SQL}) WHERE verdict = 'corrected'
"""


@dataclass(frozen=True)
class EditLog:
    """Readers take no lock. Writers hold `editing_lock`, so that the files' names are in the order of writing."""

    folder: Location
    snapshot: Location
    """A copy of earlier edits in one file. It only saves time: it may be deleted, and any reader may renew it."""
    staging: Location

    def latest(self) -> str:
        """Name the newest file, or give "" if there is none."""
        return max(filter(_DATED.match, self._files()), default="")

    def next_edit(self) -> tuple[str, datetime]:
        """Give an id and a time for a new edit.

        Order decides which edit wins, so it must hold when a clock is set back or another machine's runs ahead.
        """
        time = datetime.now(UTC)
        if dated := _DATED.match(self.latest()):
            time = max(time, datetime.strptime(f"{dated[0]}Z", _TIME_FORMAT) + timedelta(microseconds=1))
        return f"{time:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:8]}", time

    def append(self, rows: pa.Table, edit: tuple[str, datetime] | None = None) -> str:
        """Save rows as one file, whole or not at all, and give its id. It fills in `time` and `edit` where absent."""
        stem, time = edit or self.next_edit()
        for column, value in {"time": time, "edit": stem}.items():
            if column not in rows.column_names:
                rows = rows.append_column(column, pa.repeat(value, len(rows)))
        self._write(rows.select(self._schema.names).cast(self._schema), self.folder / f"{stem}.parquet")
        if len(files := self._files()) % SNAPSHOT_EVERY == 0:
            self._read_all(files)
        return stem

    def load_into(self, connection: duckdb.DuckDBPyConnection, loaded: set[str] | None) -> tuple[set[str], Tracks]:
        """Bring the log's table in the schema `stored` up to date, given the files that it holds.

        Returns the files that it then holds, and the tracks of the new rows: None if the table was started anew.
        """
        files, table = self._files(), f"stored.{self.folder.name}"
        if files == loaded:
            return files, set()
        if loaded is not None and loaded <= files:
            rows, action = self._read(files - loaded), f"INSERT INTO {table}"
            tracks = set(rows["track_id"].unique().to_pylist())
        else:
            rows, action, tracks = self._read_all(files), f"CREATE OR REPLACE TABLE {table} AS", None
        connection.register("logged", rows)
        connection.execute(f"{action} FROM logged")
        connection.unregister("logged")
        return files, tracks

    def remove_sequence(self, sequence: str) -> None:
        """Take a sequence's rows out of the log. A file that keeps some is renamed, so that readers notice."""
        rows = self._read_all(self._files())
        for name in rows.filter(pc.field("sequence") == sequence)["file"].unique().to_pylist():
            kept = rows.filter((pc.field("file") == name) & (pc.field("sequence") != sequence)).drop_columns("file")
            if len(kept):
                self._write(kept, self.folder / f"{name.partition('-')[0]}-{uuid.uuid4().hex[:8]}.parquet")
            (self.folder / name).remove()
        self.snapshot.remove()

    @property
    def _schema(self) -> pa.Schema:
        return TABLES[self.folder.name]

    def _files(self) -> set[str]:
        return {name for name in self.folder.names() if name.endswith(".parquet") and not name.startswith(".")}

    def _read_all(self, files: set[str]) -> pa.Table:
        """Read the rows of all files, and renew the snapshot if it lacks many of them."""
        rows = _parquet(self.snapshot) if self.snapshot.exists() else self._read(())
        rows = rows.filter(pc.is_in(rows["file"], pa.array(files, pa.string())))
        others = files - set(rows["file"].unique().to_pylist())
        rows = pa.concat_tables([rows, self._read(others)])
        if len(others) >= SNAPSHOT_EVERY:
            with suppress(OSError, TrackmineError):  # the run may be read-only
                self._write(rows, self.snapshot)
        return rows

    def _read(self, files: Iterable[str]) -> pa.Table:
        """Read the rows of some files, each with the name of its `file`."""
        parts = [self._schema.append(pa.field("file", pa.string())).empty_table()]
        for name in sorted(files):
            part = _parquet(self.folder / name)
            parts.append(part.append_column("file", pa.repeat(name, len(part))))
        return pa.concat_tables(parts, promote_options="default").combine_chunks()

    def _write(self, rows: pa.Table, location: Location) -> None:
        with location.staged(self.staging) as path:
            pq.write_table(rows, path, compression="zstd")


def _parquet(location: Location) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(location.read_bytes())).read(use_threads=False)
    except pa.ArrowException as error:
        raise TrackmineError(f"{location} is damaged ({error}); restore it or move it out of the run") from None
