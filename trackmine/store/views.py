"""Gives a DuckDB connection its views of a run, and keeps them up to date."""

from __future__ import annotations

import glob
import hashlib
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.schemas.tables import ADDED_IN_VERSION_2, FINDING_TABLES, LOGS, TABLES, TRACK_TABLES
from trackmine.store.edit_log import TOUCHED_SQL
from trackmine.store.overlays import CATEGORIES_SQL, WITH_CORRECTIONS, WITH_FINDINGS, register_ids, replay_corrections

if TYPE_CHECKING:
    from trackmine.store.run import Run

# How the files of a model's findings start, among those of mining.
FOUND_PREFIX = "found-"

_SCHEMAS = ("stored", "uncorrected", "corrected")
_FILE_FACTS = ("name", "size", "mtime", "ETag", "generation")


def tables_version(run: Run) -> str:
    """Digest the listings that change whenever tracks are mined, found or forgotten."""
    listed = []
    for table in ("tracks", "findings"):
        try:
            files = run.root.filesystem.ls((run.root / table).path, detail=True)
        except FileNotFoundError:
            continue
        listed += [repr([file.get(fact) for fact in _FILE_FACTS]) for file in files]
    return hashlib.sha1("".join(sorted(listed)).encode()).hexdigest()[:16]


class RunViews:
    """An overlay that has nothing to lay over is left out, so a run pays only for what it has."""

    def __init__(self, run: Run, connection: duckdb.DuckDBPyConnection, findings: bool, pinned: bool) -> None:
        self._run, self._connection, self._with_findings, self._pinned = run, connection, findings, pinned
        self._loaded: dict[str, set[str]] = {}
        self._version = tables_version(run) if pinned else ""
        self._corrected = False
        self._unreported: set[str] | None = set()
        connection.execute("; ".join(f"CREATE SCHEMA {schema}" for schema in _SCHEMAS))
        self._load_logs()
        self._open_tables()
        self._overlay_corrections(None)
        connection.execute(f"CREATE VIEW categories AS {CATEGORIES_SQL}")

    def catch_up(self) -> None:
        """Take in what has been saved since the last call."""
        changed = self._load_logs()
        if self._pinned and (version := tables_version(self._run)) != self._version:
            self._version, changed = version, None
            self._open_tables()
        if changed is None or self._any_corrected(changed):
            self._overlay_corrections(changed)
        self._unreported = None if changed is None or self._unreported is None else self._unreported | changed

    def refresh(self) -> list[str] | None:
        """Catch up, and list the tracks that have changed since the last call. None means that any may have."""
        self.catch_up()
        changed, self._unreported = self._unreported, set()
        return None if changed is None else sorted(changed)

    def _load_logs(self) -> set[str] | None:
        changed: set[str] | None = set()
        for log in LOGS:  # names first: an edit's corrections are written before its names
            self._loaded[log], tracks = self._run.log(log).load_into(self._connection, self._loaded.get(log))
            if tracks is None:
                self._view(log, f"SELECT * EXCLUDE (file) FROM stored.{log}")
            changed = None if tracks is None or changed is None else changed | tracks
        return changed

    def _open_tables(self) -> None:
        self._manifest = replace(self._run).manifest  # a run remembers its own, which an upgrade may have outdated
        has_findings = any(stem.startswith(FOUND_PREFIX) for stem in self._run.stems("findings"))
        touched = f"track_id IN (SELECT track_id FROM ({TOUCHED_SQL}))"
        for table in TABLES:
            if table in LOGS:
                continue
            sql = self._files(table) if has_findings or table not in FINDING_TABLES else _no_rows(table)
            if has_findings and not self._with_findings and table in TRACK_TABLES:
                sql += f" WHERE NOT starts_with(parse_filename(filename), '{FOUND_PREFIX}') OR {touched}"
            try:
                self._open_table(table, sql)
            except duckdb.Error as error:
                raise TrackmineError(f"{self._run.root / table} cannot be read: {error}") from None
        if has_findings and not self._with_findings:
            self._view("findings", f"FROM stored.findings WHERE added AND {touched}")
            self._view("found_boxes", "FROM stored.found_boxes SEMI JOIN findings USING (track_id)")
        overlays = WITH_FINDINGS if has_findings and self._with_findings else {}
        for table in TRACK_TABLES:
            self._view(f"uncorrected.{table}", overlays.get(table, f"FROM stored.{table}"))

    def _open_table(self, table: str, sql: str) -> None:
        if self._pinned and table in ("tracks", "findings"):
            pictures = "REPLACE (NULL::BLOB AS crop)" if table == "tracks" else ""
            self._connection.execute(f"CREATE OR REPLACE TABLE stored.{table} AS SELECT * {pictures} FROM ({sql})")
        elif self._pinned and table == "clusters":  # never read again, so that a number means what the user saw
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS stored.clusters AS {sql}")
        else:
            self._view(f"stored.{table}", sql)
        if table not in TRACK_TABLES:
            self._view(table, f"FROM stored.{table}")

    def _files(self, table: str) -> str:
        root = self._run.root
        pattern = duckdb.ConstantExpression(
            f"{glob.escape(root.path if root.is_local else root.uri)}/{table}/*.parquet"
        )
        if table == "clusters":  # `cluster` writes its one file into a run of either version
            files = f"read_parquet({pattern}, hive_partitioning = false, union_by_name = true)"
            return f"FROM ({_no_rows(table)} UNION ALL BY NAME FROM {files})"
        absent = ADDED_IN_VERSION_2.get(table, ()) if self._manifest.format_version == 1 else ()
        columns = [f"NULL::{kind} AS {name}" if name in absent else name for name, kind in _types()[table].items()]
        return f"SELECT {', '.join(columns)} FROM read_parquet({pattern}, hive_partitioning = false)"

    def _any_corrected(self, track_ids: set[str]) -> bool:
        if not track_ids:
            return False
        register_ids(self._connection, "edited_now", track_ids)
        return bool(self._connection.sql("FROM corrections SEMI JOIN edited_now USING (track_id) LIMIT 1").fetchall())

    def _overlay_corrections(self, changed: set[str] | None) -> None:
        [(corrected,)] = self._connection.sql("SELECT count(*) > 0 FROM corrections").fetchall()
        if corrected:
            self._connection.execute("SET VARIABLE embedder = ?", [self._manifest.embedder_stamp])
            replay_corrections(self._connection, changed if self._corrected else None)
        if changed is None or corrected != self._corrected:
            for table in TRACK_TABLES:
                self._view(table, WITH_CORRECTIONS[table] if corrected else f"FROM uncorrected.{table}")
            tracks = "corrected.tracks" if corrected else "corrections"
            self._view("corrected_tracks", f"SELECT track_id, sequence FROM {tracks}")
        self._corrected = corrected

    def _view(self, name: str, sql: str) -> None:
        self._connection.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}")


@cache
def _types() -> dict[str, dict[str, str]]:
    """Spell the type of each column of each table in SQL."""
    with duckdb.connect() as connection:
        relations = {name: connection.from_arrow(pa.Table.from_batches([], schema)) for name, schema in TABLES.items()}
        return {name: dict(zip(each.columns, map(str, each.types), strict=True)) for name, each in relations.items()}


def _no_rows(table: str) -> str:
    return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in _types()[table].items())} WHERE false"
