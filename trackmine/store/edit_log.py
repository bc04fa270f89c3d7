"""The `names` table as a log: one immutable file an edit, so that writers need no lock."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.tables import NAMES

# A reader opens at most about this many files: the rest come from a snapshot.
SNAPSHOT_EVERY = 50

_WITH_FILE = NAMES.append(pa.field("file", pa.string()))

# The rows in force. The latest name or junk verdict wins, a rejection holds until the track is given the rejected
# name, and clearing a track cancels all that came before.
STANDING_SQL = """
    FROM names WHERE edit NOT IN (SELECT edit FROM names WHERE verdict = 'undone')
    WINDOW track AS (PARTITION BY track_id), subject AS (PARTITION BY track_id, name, verdict = 'junk')
    QUALIFY coalesce(time > max(time) FILTER (verdict = 'cleared') OVER track, true)
        AND time = max(time) OVER subject
        AND (verdict = 'rejected' OR time = max(time) FILTER (verdict != 'rejected') OVER track)
"""

CATEGORIES_SQL = f"""
    SELECT track_id, name, verdict,
        CASE WHEN verdict = 'junk' THEN NULL WHEN verdict = 'named' THEN name
            WHEN NOT list_contains(coalesce(refused, []), label) THEN label END AS category,
        coalesce(refused, []) AS rejected
    FROM tracks LEFT JOIN (
        SELECT track_id,
            min(name) FILTER (verdict = 'named') AS name,
            min(verdict) AS verdict,  -- junk, then named, then rejected
            list_sort(list(name) FILTER (verdict = 'rejected' AND name IS NOT NULL)) AS refused
        FROM ({STANDING_SQL}) GROUP BY track_id
    ) USING (track_id)
"""


@dataclass(frozen=True)
class EditLog:
    folder: Location
    snapshot: Location
    """A copy of earlier edits in one file. It only saves time, and may be deleted."""
    staging: Location

    def load_into(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Give a connection the table `names`, as it stands now."""
        rows, _ = self._read()
        connection.register("logged", rows.drop_columns("file"))
        connection.execute("CREATE OR REPLACE TABLE names AS FROM logged")
        connection.unregister("logged")

    def append(self, rows: pa.Table) -> str:
        """Save rows as one edit, whole or not at all, and give its id. Columns that they lack are filled in."""
        earlier, loose_files = self._read()
        if loose_files >= SNAPSHOT_EVERY:
            self._write(earlier, self.snapshot)
        # Order decides which edit wins, so it must hold when a clock is set back or another machine's runs ahead.
        time = datetime.now(UTC)
        if len(earlier):
            time = max(time, pc.max(earlier["time"]).as_py() + timedelta(microseconds=1))
        edit = f"{time:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:8]}"
        for column, value in {"time": time, "edit": edit}.items():
            if column not in rows.column_names:
                rows = rows.append_column(column, pa.repeat(value, len(rows)))
        self._write(rows.select(NAMES.names).cast(NAMES), self.folder / f"{edit}.parquet")
        return edit

    def _read(self) -> tuple[pa.Table, int]:
        """Every row, with the file that holds it, and the number of files that the snapshot lacks."""
        rows = _parquet(self.snapshot) if self.snapshot.exists() else _WITH_FILE.empty_table()
        files = [name for name in self.folder.names() if name.endswith(".parquet") and not name.startswith(".")]
        parts = [rows.filter(pc.is_in(rows["file"], pa.array(files, pa.string())))]
        for name in sorted(set(files) - set(rows["file"].unique().to_pylist())):
            part = _parquet(self.folder / name)
            parts.append(part.append_column("file", pa.repeat(name, len(part))))
        return pa.concat_tables(parts, promote_options="default").combine_chunks(), len(parts) - 1

    def _write(self, rows: pa.Table, location: Location) -> None:
        with location.staged(self.staging) as path:
            pq.write_table(rows, path, compression="zstd")


def _parquet(location: Location) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(location.read_bytes())).read(use_threads=False)
    except pa.ArrowException as error:
        raise TrackmineError(f"{location} is damaged ({error}); restore it or move it out of the run") from None
