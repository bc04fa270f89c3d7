"""A clustering: a run's `clusters` table, or a file of its own."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.schemas.tables import CLUSTERS
from trackmine.store.ownership import require_signed
from trackmine.store.run import Run, open_run
from trackmine.store.upgrade import upgrade_table

# The table is this one file, so one rename or upload swaps it whole.
_FILE = "clusters.parquet"
_STAMP = b"trackmine.cluster_settings"
_ALWAYS = ("track_id", "cluster", "nearest_cluster", "outlier_score")


def save_run_clusters(run: Run, table: pa.Table, settings: ClusterSettings) -> None:
    """Make `table` the current clustering. The one before it is kept under `work/clusterings`, by its content."""
    current = run.root / "clusters" / _FILE
    upgrade_table(run, "clusters")
    if current.exists():
        earlier = current.read_bytes()
        (run.work / "clusterings" / f"{hashlib.sha1(earlier).hexdigest()[:16]}.parquet").write_bytes(earlier)
    save_clusters(current, table, settings, run.staging)


def drop_vanished_tracks(run: Run) -> int:
    """Take out of the clustering the tracks that later mining has replaced, and give their number."""
    current = run.root / "clusters" / _FILE
    if not current.exists():
        return 0
    gone = run.query("SELECT track_id FROM clusters ANTI JOIN tracks USING (track_id)")["track_id"].combine_chunks()
    if len(gone):
        table = pq.read_table(pa.BufferReader(current.read_bytes()))
        table = table.filter(pc.invert(pc.is_in(table["track_id"], gone)))
        stands_in = pc.if_else(pc.is_in(table["repeat_of"], gone), None, table["repeat_of"])
        table = table.set_column(table.column_names.index("repeat_of"), table.field("repeat_of"), stands_in)
        save_run_clusters(run, table, ClusterSettings.parse(saved_settings(run)))
    return len(gone)


def read_clusters(source: Location) -> pa.Table:
    """Read the columns that every clustering has, from a run or from a file."""
    schema = pa.schema([CLUSTERS.field(name) for name in _ALWAYS])
    if not source.filesystem.isfile(source.path):
        table = open_run(Run(source)).query(f"SELECT {', '.join(_ALWAYS)} FROM clusters")
    else:
        try:
            with source.open() as file:
                table = pq.read_table(file, columns=schema.names).cast(schema)
        except pa.ArrowException:
            raise TrackmineError(f"{source} is not Parquet with the columns {', '.join(_ALWAYS)}") from None
    if not len(table):
        raise TrackmineError(f"{source} has no clustered tracks; first run `trackmine cluster`")
    if any(column.null_count for column in table.columns):
        raise TrackmineError(f"{source} has empty cells in {', '.join(_ALWAYS)}; fill or remove those rows")
    return table


def saved_settings(run: Run) -> dict[str, object]:
    """Read the settings that the user gave for the run's current clustering."""
    current = run.root / "clusters" / _FILE
    stamp = _stamp(current) if current.exists() else None
    return ClusterSettings.model_validate_json(stamp).model_dump(exclude_defaults=True) if stamp else {}


def require_replaceable(out: Location) -> None:
    require_signed(out, _STAMP.decode())


def save_clusters(out: Location, table: pa.Table, settings: ClusterSettings, staging: Location | None = None) -> None:
    stamped = table.replace_schema_metadata(
        (table.schema.metadata or {})
        | {_STAMP: settings.model_dump_json(exclude_defaults=True, exclude=set(EngineSettings.model_fields))}
    )
    with out.staged(staging) as path:
        pq.write_table(stamped, path, compression="zstd")


def _stamp(location: Location) -> bytes | None:
    try:
        with location.open() as file:
            return (pq.read_schema(file).metadata or {}).get(_STAMP)
    except (OSError, pa.ArrowException):
        return None
