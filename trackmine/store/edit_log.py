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

# The rows that count: not undone, and later than their track's last clearing.
STANDING_SQL = """
    FROM names WHERE edit NOT IN (SELECT edit FROM names WHERE verdict = 'undone')
    QUALIFY coalesce(time > max(time) FILTER (verdict = 'cleared') OVER (PARTITION BY track_id), true)
"""

# The latest name or junk verdict wins. A rejection holds for its own category until the track is given that name.
CATEGORIES_SQL = f"""
    WITH standing AS ({STANDING_SQL}),
    decided AS (
        SELECT track_id, arg_max_null(name, time) AS given, arg_max(verdict, time) AS decision
        FROM standing WHERE verdict != 'rejected' GROUP BY track_id
    ),
    refusals AS (
        SELECT track_id, list(name ORDER BY name) FILTER (name IS NOT NULL) AS refused
        FROM (
            SELECT track_id, name FROM standing WHERE verdict != 'junk'
            GROUP BY track_id, name HAVING arg_max(verdict, time) = 'rejected'
        ) GROUP BY track_id
    ),
    judged AS (
        SELECT tracks.track_id, label, decision, refusals.track_id IS NOT NULL AS any_refusal,
            coalesce(refused, []) AS rejected, CASE WHEN NOT list_contains(rejected, given) THEN given END AS name
        FROM tracks
        LEFT JOIN decided ON decided.track_id = tracks.track_id
        LEFT JOIN refusals ON refusals.track_id = tracks.track_id
    )
    SELECT track_id, name,
        CASE WHEN decision = 'junk' THEN 'junk' WHEN name IS NOT NULL THEN 'named' WHEN any_refusal THEN 'rejected'
        END AS verdict,
        CASE WHEN decision = 'junk' THEN NULL WHEN name IS NOT NULL THEN name
            WHEN NOT list_contains(rejected, label) THEN label END AS category,
        rejected
    FROM judged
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
