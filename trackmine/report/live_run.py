"""A run that `review` holds open, and keeps up with the edits of every tab and of the shell."""

import threading
import time
from collections.abc import Sequence
from functools import cached_property

import duckdb

from trackmine.discovery.similarity import TrackIndex
from trackmine.report.catalogue import Catalogue, Json
from trackmine.report.footage import Footage
from trackmine.store.embeddings import EmbeddedTracks, read_run_embeddings
from trackmine.store.run import Run

_REST = 3  # polling takes at most one part in so many of the time


class LiveRun:
    """Counts a revision for each change, and remembers which tab made it. Hold `lock` to use it or its connection."""

    def __init__(self, run: Run, connection: duckdb.DuckDBPyConnection) -> None:
        self.run, self.connection, self.lock = run, connection, threading.RLock()
        self.catalogue, self.footage = Catalogue(connection), Footage(run, connection)
        self.revision, self.version = 0, ""
        self._pages: dict[str, list[Json]] | None = None
        self._resting_until = 0.0
        self._marks: int | None = None
        self._loaded, self._corrected = time.time_ns() // 1000, dict[str, int]()
        connection.execute(
            "CREATE TABLE changes (revision INT, tab VARCHAR, track_id VARCHAR, former_category VARCHAR)"
        )
        self.catch_up()

    def close(self) -> None:
        """Let an edit that has begun be saved."""
        with self.lock:
            self.connection.close()

    def poll(self) -> None:
        """Catch up, but rest after slow turns, as while `autolabel` or `mine` keeps replacing a large run's tracks."""
        if (began := time.monotonic()) >= self._resting_until:
            self.catch_up()
            self._resting_until = began + _REST * (time.monotonic() - began)

    def catch_up(self, tab: str | None = None) -> None:
        """Take in what has changed. `tab` has just made an edit."""
        if (version := self.run.version()) == self.version:
            return
        corrected = self._corrected_tracks()
        changed, self.version = self.run.refresh(self.connection), version
        if changed == []:
            return
        self.revision, self._pages, now = self.revision + 1, None, time.time_ns() // 1000
        self.catalogue.refresh(changed)
        if changed is None:
            self._loaded, self._corrected, self._marks = now, {}, None
            self.footage.index.cache_clear()
            self._forget("embedded", "_index", "sequences")
        else:
            self._corrected |= dict.fromkeys((corrected | self._corrected_tracks()).intersection(changed), now)
        self.connection.execute(
            """
            INSERT INTO changes SELECT $revision, $tab, track_id, former.category
            FROM former FULL JOIN fresh USING (track_id) WHERE $known
                OR (former.verdict, former.category, former.frame_count)
                IS DISTINCT FROM (fresh.verdict, fresh.category, fresh.frame_count)
            """,
            {"revision": self.revision, "tab": None if changed is None else tab, "known": changed is not None},
        )

    def changed_elsewhere(self, tab: str, seen: int) -> list[tuple[str, str | None]]:
        """List the tracks that others have changed since a tab saw a revision, each with a category that it had."""
        sql = "SELECT DISTINCT track_id, former_category FROM changes WHERE revision > ? AND tab IS DISTINCT FROM ?"
        return self.connection.execute(sql, [seen, tab]).fetchall()

    def pages(self) -> dict[str, list[Json]]:
        """List the groups of each page, in the order that the user's names and junk marks now give."""
        if self._pages is None:
            if (marks := self.catalogue.marks()) != self._marks:
                self.catalogue.refine(self.embedded)
            self._marks, self._pages = marks, self.catalogue.groups()
        return self._pages

    def cards(self, track_ids: Sequence[str]) -> list[Json]:
        """Give cards with a `version`, which changes when a track's boxes do."""
        cards = self.catalogue.cards(track_ids)
        return [card | {"version": self.version_of(card["track_id"])} for card in cards]

    def version_of(self, track_id: str) -> int:
        return self._corrected.get(track_id, self._loaded)

    def similar(self, track_id: str, count: int) -> list[tuple[str, float]]:
        """List a track and its nearest, with their distances."""
        if track_id not in self._index and self.catalogue.cards([track_id]):  # it was drawn or split since
            self._forget("embedded", "_index")
        return [(track_id, 0.0), *self._index.near_track(track_id, count - 1)]

    def _corrected_tracks(self) -> set[str]:
        return {track for (track,) in self.connection.sql("SELECT track_id FROM corrected_tracks").fetchall()}

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    @cached_property
    def sequences(self) -> list[str]:
        return [name for (name,) in self.connection.sql("SELECT sequence FROM sequences ORDER BY 1").fetchall()]

    @cached_property
    def embedded(self) -> EmbeddedTracks:
        return read_run_embeddings(self.run)

    @cached_property
    def _index(self) -> TrackIndex:
        return TrackIndex(self.embedded.columns["track_id"].to_pylist(), self.embedded.embeddings)
