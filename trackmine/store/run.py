"""A run: a manifest and a folder of Parquet for each table."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.manifest import FORMAT_VERSION, Manifest
from trackmine.schemas.tables import TABLES
from trackmine.store.edit_log import EditLog
from trackmine.store.views import RunViews, tables_version

# Every table holds this zero-row file, so that it can be read, with its columns, at any time.
EMPTY_FILE = "empty.parquet"

Stamps = dict[bytes, bytes]  # a Parquet file's metadata

_BATCH_ROWS = 8192  # about 40 MB of crops

_DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "2GB",
}

_VIEWS: dict[int, RunViews] = {}  # of each open connection, which can hold no attribute of ours


@dataclass(frozen=True)
class Run:
    """A run on a local disk or on object storage."""

    root: Location

    @cached_property
    def manifest(self) -> Manifest:
        location = self.root / "manifest.json"
        try:
            fields = json.loads(location.read_bytes())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise TrackmineError(
                    f"{self.root} has format version {version}, and this trackmine reads up to {FORMAT_VERSION}; "
                    "upgrade trackmine"
                )
            return Manifest.model_validate(fields)
        except (FileNotFoundError, NotADirectoryError):
            raise TrackmineError(f"{self.root} is not a run: it has no manifest.json") from None
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise TrackmineError(f"{location} is not a trackmine manifest") from error

    @property
    def work(self) -> Location:
        """Where everything that is not a finished table lives."""
        return self.root / "work"

    @property
    def staging(self) -> Location:
        return self.work / "staging"

    def _repr_html_(self) -> str:
        """Show the run's categories and clusters as pictures in a notebook."""
        import trackmine

        return trackmine.show(self)._repr_html_()

    def log(self, table: str) -> EditLog:
        """Give the log that holds `names` or `corrections`."""
        return EditLog(self.root / table, self.work / f"{table}.parquet", self.staging)

    def version(self) -> str:
        """Give a text that changes with every edit, and whenever tracks are mined or found. It only lists folders."""
        return f"{self.log('names').latest()} {tables_version(self)}"

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
        """Answer SQL over the tables, by their names, and the view `categories`. `?` stands for a parameter."""
        with self.stream(sql, parameters) as batches:
            return batches.read_all()

    @contextmanager
    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[pa.RecordBatchReader]:
        """Answer SQL like `query`, a batch at a time."""
        with self.connect() as connection:
            yield select(connection, sql, parameters)

    def table(self, name: str) -> pa.Table:
        """Read a whole table into memory."""
        if name not in TABLES:
            raise TrackmineError(f"there is no table {name!r}; a run has {', '.join(TABLES)}")
        return self.query(f"FROM {name}")

    @contextmanager
    def connect(self, findings: bool = True, pinned: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
        """Open a DuckDB connection with a view of each table, and the user's edits as they stand now.

        Without `findings` it leaves out what `autolabel` found, but for added tracks that the user has edited.
        A `pinned` one is for many queries: it holds `clusters`, and `tracks` without its crops, in memory.
        """
        with (
            tempfile.TemporaryDirectory() as spill,
            duckdb.connect(config={**_DUCKDB_SETTINGS, "temp_directory": spill}) as connection,
        ):
            if not self.root.is_local:
                connection.register_filesystem(self.root.filesystem)
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            _VIEWS[id(connection)] = RunViews(self, connection, findings, pinned)
            try:
                yield connection
            finally:
                del _VIEWS[id(connection)]

    def refresh(self, connection: duckdb.DuckDBPyConnection) -> list[str] | None:
        """Bring an open connection up to date, and list the tracks that have changed. None means that any may have."""
        return views_of(connection).refresh()

    @contextmanager
    def table_writer(self, table: str, stem: str, stamps: Stamps | None = None) -> Iterator[pq.ParquetWriter]:
        """Write one file of a table. It appears, or replaces its namesake, only when it is whole."""
        with (
            (self.root / table / f"{stem}.parquet").staged(self.staging) as path,
            pq.ParquetWriter(path, TABLES[table].with_metadata(stamps or {}), compression="zstd") as writer,
        ):
            yield writer

    def stems(self, table: str) -> list[str]:
        """List a table's files, without their ending."""
        names = (self.root / table).names()
        return [name.removesuffix(".parquet") for name in names if name.endswith(".parquet") and name[0] != "."]

    def stamps(self, table: str, stem: str) -> Stamps | None:
        """Read the metadata of one file of a table. None if there is no such file."""
        try:
            with (self.root / table / f"{stem}.parquet").open() as file:
                return pq.read_schema(file).metadata or {}
        except FileNotFoundError:
            return None

    def save_manifest(self, manifest: Manifest) -> Run:
        """Write the manifest, start any table that is missing, and give the run as it now stands."""
        (self.root / "manifest.json").write_bytes(manifest.model_dump_json(indent=1).encode(), self.staging)
        for name in TABLES:
            if not (self.root / name / EMPTY_FILE).exists():
                with self.table_writer(name, EMPTY_FILE.removesuffix(".parquet")):
                    pass
        return Run(self.root)


def views_of(connection: duckdb.DuckDBPyConnection) -> RunViews:
    """Give the views of a connection that `Run.connect` opened."""
    return _VIEWS[id(connection)]


def select(connection: duckdb.DuckDBPyConnection, sql: str, parameters: Sequence[Any] = ()) -> pa.RecordBatchReader:
    """Run SQL that a user may have written. It can read, and never write."""
    try:
        statements = connection.extract_statements(sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise TrackmineError(
                "give one query that only reads, such as SELECT or DESCRIBE; a PIVOT needs its IN list"
            )
        reader = connection.sql(statements[0], params=parameters or None).to_arrow_reader(_BATCH_ROWS)
    except duckdb.Error as error:
        raise TrackmineError(f"the query failed: {error}") from None

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from reader
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise TrackmineError(f"the query failed: {error}") from None

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def open_run(run: PathOrUrl | Run) -> Run:
    """Open a run for reading, refusing a folder that is not one or that a newer release wrote."""
    opened = Run(run.root if isinstance(run, Run) else Location.of(run))
    _ = opened.manifest
    return opened
