"""What the page of `review` can ask for, and the edits that it can make."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from trackmine.discovery.search import TrackIndex
from trackmine.report.arrangement import map_places
from trackmine.report.catalogue import Catalogue, Json, feature_tracks
from trackmine.report.drawing import hue
from trackmine.report.page import render_page, run_facts
from trackmine.report.server import Handlers
from trackmine.report.static import saved_video
from trackmine.report.suggestions import Suggestion, find_suggestions
from trackmine.report.thumbnails import CropShelf, placements
from trackmine.store.embeddings import read_run_embeddings
from trackmine.store.history import undo
from trackmine.store.names import Decision, Verdict, record_with
from trackmine.store.picking import tracks_of_cluster
from trackmine.store.run import Run

SIMILAR_TRACKS = 120
MAP_TRACKS = 3000


class EditRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict
    name: str | None = None
    tracks: list[str] = []
    groups: list[str] = []

    @model_validator(mode="after")
    def _name_fits(self) -> "EditRequest":
        if self.verdict != "rejected" and (self.verdict == "named") == (self.name is None):
            raise ValueError("`named` needs a name, and `junk` and `cleared` take none")
        return self


class Session:
    """Its methods share one connection, so they are called one at a time."""

    def __init__(self, run: Run, catalogue: Catalogue) -> None:
        self._run, self._catalogue, self._connection = run, catalogue, catalogue.connection
        self._suggestions: list[Suggestion] = []

    def handlers(self, shelf: CropShelf) -> Handlers:
        lock = threading.Lock()

        def locked(handler: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(handler)
            def call(*arguments: Any, **fields: Any) -> Any:
                with lock:
                    return handler(*arguments, **fields)

            return call

        handlers: Handlers = {
            "GET /": self.page,
            "GET /crop": shelf.crop,
            "GET /frame": self.thumbnail,
            "GET /moment": self.moment,
            "GET /tracks.webm": lambda: Path((self._run.root / "report/tracks.webm").path),
            "GET /api/group": self.group,
            "GET /api/detail": self.detail,
            "GET /api/suggested": self.suggested,
            "GET /api/map": self.map,
            "POST /api/cards": self.cards,
            "POST /api/edit": lambda **fields: self.edit(EditRequest(**fields)),
            "POST /api/undo": self.undo,
        }
        return {name: locked(handler) for name, handler in handlers.items()}

    def page(self) -> str:
        content = {"live": True, "pages": self._pages(), "video": saved_video(self._run)}
        return render_page(content | self._facts).decode()

    def group(self, key: str, offset: int, limit: int) -> list[Json]:
        return self._catalogue.cards(self._members(key, offset, limit))

    def cards(self, track_ids: list[str]) -> list[Json]:
        return self._catalogue.cards(track_ids)

    def suggested(self) -> list[Json]:
        """A group for each suggested name. They stay as they are until this is asked again."""
        self._suggestions = find_suggestions(self._run)
        return [
            {"key": f"suggested:{name}", "title": name, "size": size, "hue": hue(name, None)}
            for name, size in Counter(suggestion.name for suggestion in self._suggestions).most_common()
        ]

    def map(self) -> Json:
        places = self._places
        return {"places": places, "cards": self._catalogue.cards(list(places))}

    def detail(self, track_id: str) -> Json:
        """Where a track lies in its frame, and the frames of its other stored crops."""
        [card] = self._catalogue.cards([track_id])
        frames = self._connection.execute(
            "SELECT frame FROM crops WHERE sequence = ? AND track_id = ? ORDER BY frame", [card["sequence"], track_id]
        ).fetchall()
        return placements(self._connection).get(track_id, {}) | {"moments": [frame for (frame,) in frames]}

    def moment(self, sequence: str, track_id: str, frame: int) -> bytes:
        sql = "SELECT crop FROM crops WHERE sequence = ? AND track_id = ? AND frame = ?"
        return self._connection.execute(sql, [sequence, track_id, frame]).fetchall()[0][0]

    def thumbnail(self, sequence: str, frame: int) -> bytes:
        sql = "SELECT thumbnail FROM keyframes WHERE sequence = ? AND frame = ? AND thumbnail IS NOT NULL"
        return self._connection.execute(sql, [sequence, frame]).fetchall()[0][0]

    def edit(self, request: EditRequest) -> Json:
        self._run.refresh(self._connection)  # the shell may have made edits meanwhile
        tracks = set(request.tracks)
        for key in request.groups:
            kind, _, value = key.partition(":")
            if kind == "cluster":
                tracks.update(tracks_of_cluster(self._connection, int(value), whole=request.verdict == "cleared"))
            elif kind == "suggested":
                self._catalogue.refresh()
                tracks.update(card["track_id"] for card in self.cards(self._members(key)) if not card["verdict"])
            else:
                tracks.update(self._members(key))
        decisions = (Decision(track, request.verdict, request.name) for track in tracks)
        edit = record_with(self._connection, self._run, decisions)
        return asdict(edit) | {"pages": self._pages()}

    def undo(self) -> Json:
        return asdict(undo(self._run)) | {"pages": self._pages()}

    def _pages(self) -> dict[str, list[Json]]:
        self._run.refresh(self._connection)
        self._catalogue.refresh()
        return self._catalogue.groups()

    def _members(self, key: str, offset: int = 0, limit: int | None = None) -> list[str]:
        kind, _, value = key.partition(":")
        if kind == "similar":
            found = [value, *(track for track, _ in self._index.near_track(value, SIMILAR_TRACKS - 1))]
        elif kind == "suggested":
            found = [suggestion.track_id for suggestion in self._suggestions if suggestion.name == value]
        else:
            return self._catalogue.members(key, offset, limit)
        return found[offset:][:limit]

    @cached_property
    def _facts(self) -> Json:
        return run_facts(self._run)

    @cached_property
    def _places(self) -> dict[str, tuple[float, float]]:
        featured = feature_tracks(self._catalogue, self._catalogue.groups(), MAP_TRACKS)
        self._catalogue.want(list({track for own in featured.values() for track in own}))
        return map_places(self._connection)

    @cached_property
    def _index(self) -> TrackIndex:
        tracks = read_run_embeddings(self._run)
        return TrackIndex(tracks.columns["track_id"].to_pylist(), tracks.embeddings)
