"""Writing a clustering: as a run's `clusters` table, or as a file of its own."""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.settings.discovery import ClusterSettings
from trackmine.store.run import Run

# The table is this one file, so one rename or upload swaps it whole.
_FILE = "clusters.parquet"
_STAMP = b"trackmine.cluster_settings"


def save_run_clusters(run: Run, table: pa.Table, settings: ClusterSettings) -> None:
    """Make `table` the current clustering. The one before it is kept under `work/clusterings`, by its content."""
    current = run.root / "clusters" / _FILE
    if current.exists():
        earlier = current.read_bytes()
        (run.work / "clusterings" / f"{hashlib.sha1(earlier).hexdigest()[:16]}.parquet").write_bytes(earlier)
    save_clusters(current, table, settings, run.staging)


def saved_settings(run: Run) -> dict[str, object]:
    """The settings that the user gave for the run's current clustering."""
    current = run.root / "clusters" / _FILE
    stamp = _stamp(current) if current.exists() else None
    return ClusterSettings.model_validate_json(stamp).model_dump(exclude_defaults=True) if stamp else {}


def require_replaceable(out: Location) -> None:
    if out.exists() and _stamp(out) is None:
        raise TrackmineError(f"{out} exists, and `trackmine cluster` did not write it; give another --out")


def save_clusters(out: Location, table: pa.Table, settings: ClusterSettings, staging: Location | None = None) -> None:
    stamped = table.replace_schema_metadata({_STAMP: settings.model_dump_json(exclude_defaults=True)})
    with out.staged(staging) as path:
        pq.write_table(stamped, path, compression="zstd")


def _stamp(location: Location) -> bytes | None:
    try:
        with location.open() as file:
            return (pq.read_schema(file).metadata or {}).get(_STAMP)
    except (OSError, pa.ArrowException):
        return None
