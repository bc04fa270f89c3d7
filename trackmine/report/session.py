"""What the page of `review` can look at."""

import base64
import threading
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from trackmine.discovery.text_search import TextSearch
from trackmine.errors import TrackmineError
from trackmine.report.arrangement import map_places, wanted_embeddings
from trackmine.report.catalogue import Json, feature_tracks
from trackmine.report.drawing import SHORT_ID, hue
from trackmine.report.footage import boxes_on_frame
from trackmine.report.live_run import LiveRun
from trackmine.report.page import render_page, run_facts
from trackmine.report.server import Handlers
from trackmine.report.static import FOLDER, VIDEO, saved_video
from trackmine.report.suggestions import find_suggestions
from trackmine.report.track_pictures import TileCache, Trajectory, filmstrips, read_trajectories

MAP_TRACKS = 3000
MAX_PAGE = 1000  # tracks


class Session:
    """Answers from any thread. What is slow runs outside the run's lock, so that edits need not wait for it."""

    def __init__(self, live: LiveRun, scratch: Path) -> None:
        self._live, self._scratch = live, scratch
        self._tiles = TileCache(live.connection)
        self._text_search = TextSearch(live.run, self._report_search)
        self._search_lock, self._closed = threading.Lock(), False
        self.search_progress: str | None = None

    def handlers(self) -> Handlers:
        return {
            "GET /": self.page,
            "GET /crop": self.crop,
            "GET /picture": self._live.footage.picture,
            "GET /thumbnail": self._live.footage.thumbnail,
            f"GET /{VIDEO}": self.video,
            "POST /api/group": self.group,
            "POST /api/cards": self.cards,
            "GET /api/detail": self.detail,
            "GET /api/filmstrip": self.filmstrip,
            "GET /api/frame": self.frame,
            "GET /api/suggested": self.suggested,
            "GET /api/map": self.map,
        }

    def close(self) -> None:
        """End a search that is under way."""
        self._closed = True

    def page(self) -> str:
        live = self._live
        with live.lock:
            live.catch_up()
            content = {"live": True, "revision": live.revision, "pages": live.pages(), "progress": {}}
        return render_page(content | self._facts | {"video": saved_video(live.run)})

    def crop(self, track_id: str) -> bytes:
        return self._tiles.tile(track_id, self._live.version_of(track_id))

    def video(self) -> Path:
        video = self._live.run.root / FOLDER / VIDEO
        if not video.exists():
            raise LookupError(video)
        if video.is_local:
            return Path(video.path)
        if not (copy := self._scratch / f"{video.filesystem.checksum(video.path)}.webm").exists():
            video.download(copy)
        return copy

    def group(
        self, key: str, limit: Annotated[int, Field(ge=1, le=MAX_PAGE)], skip: tuple[str, ...] = (), last: bool = False
    ) -> list[Json]:
        """Give a group's next cards. Those of similar tracks and of a search have their distance as `measure`."""
        kind, _, value = key.partition(":")
        if kind not in ("similar", "search"):
            with self._live.lock:
                return self.cards(self._live.catalogue.members(key, limit, skip, last))
        ranked = dict((self._similar if kind == "similar" else self._search)(value, len(skip) + limit))
        shown = set(skip)
        cards = self.cards([track for track in ranked if track not in shown][:limit])
        return [card | {"measure": round(ranked[card["track_id"]], 3)} for card in cards]

    def cards(self, track_ids: list[str]) -> list[Json]:
        with self._live.lock:
            cards = self._live.cards(track_ids)
        self._tiles.expect([(card["track_id"], card["version"]) for card in cards])
        return cards

    def detail(self, track_id: str) -> Json:
        return self._trajectory(track_id).describe()

    def filmstrip(self, track_id: str) -> Json:
        with self._live.connection.cursor() as cursor:
            strip = dict(filmstrips(cursor, self._live.footage, {track_id: self._trajectory(track_id)}))[track_id]
        return {"frames": strip.frames, "picture": f"data:image/jpeg;base64,{base64.b64encode(strip.jpeg).decode()}"}

    def frame(
        self,
        sequence: str | None = None,
        frame: int = 0,
        category: str | None = None,
        step: int = 0,
        jump: int = 0,
        track: str = "",
    ) -> Json:
        """Describe a frame and its boxes: `step` frames on, or at the category's next or previous track for `jump`.

        With no sequence, it is the frame of the category's first track.
        """
        with self._live.lock:
            sequences, found = self._live.sequences, None
            if jump or sequence is None:
                found = self._live.catalogue.track_beside((sequence or "", frame, track), category, jump >= 0)
                if jump and not found:
                    raise TrackmineError(f"This is the {'last' if jump > 0 else 'first'} track.")
            sequence, frame, chosen = found or (sequence or min(sequences), frame, None)
            index = self._live.footage.index(sequence)
            row = max(0, min(index.nearest_row(frame) + step, len(index.numbers) - 1))
            boxes = boxes_on_frame(self._live.connection, sequence, int(index.numbers[row]))
            cards = self._live.cards(list(boxes))
        width, height = index.sizes[row].tolist()
        return {
            "sequences": sequences,
            "sequence": sequence,
            "frame": int(index.numbers[row]),
            "first": int(index.numbers[0]),
            "last": int(index.numbers[-1]),
            "time": index.times[row],
            "aspect": width / height,
            "track": chosen if jump else None,
            "boxes": [
                {"card": card, "box": (boxes[card["track_id"]] / (width, height, width, height)).tolist()}
                for card in cards
            ],
        }

    def suggested(self) -> list[Json]:
        """Give a group for each suggested name. It lists its tracks, so that each tab keeps what it was offered."""
        offered = defaultdict(list)
        for suggestion in find_suggestions(self._live.run):
            offered[suggestion.name].append(suggestion.track_id)
        return [
            {"key": f"suggested:{name}", "title": name, "size": len(tracks), "tracks": tracks, "hue": hue(name)}
            for name, tracks in sorted(offered.items(), key=lambda item: -len(item[1]))
        ]

    def map(self) -> Json:
        with self._live.lock:
            cards = self._live.cards(list(places := self._places))
        return {"places": {card["track_id"]: places[card["track_id"]] for card in cards}, "cards": cards}

    def _trajectory(self, track_id: str) -> Trajectory:
        with self._live.lock:
            cards = self._live.catalogue.cards([track_id])
            return read_trajectories(self._live.connection, cards)[track_id]

    def _similar(self, track_id: str, count: int) -> list[tuple[str, float]]:
        with self._live.lock:
            return self._live.similar(track_id, count)

    def _search(self, text: str, count: int) -> list[tuple[str, float]]:
        """The start of an id, as the video shows it, finds that track."""
        if len(text) >= SHORT_ID:
            with self._live.lock:
                sql = "SELECT track_id, 0.0::DOUBLE FROM cards WHERE starts_with(track_id, ?) ORDER BY 1 LIMIT ?"
                if found := self._live.connection.execute(sql, [text, count]).fetchall():
                    return found
        with self._search_lock:
            self.search_progress = "Searching…"
            try:
                return [(track, 1 - match) for track, match in self._text_search.find(text, count)]
            finally:
                self.search_progress = None

    def _report_search(self, stage: str, done: float, total: int) -> None:
        if self._closed:
            raise TrackmineError("the review has ended")
        self.search_progress = f"{stage} {done / max(total, 1):.0%}"

    @cached_property
    def _facts(self) -> Json:
        with self._live.lock:
            return run_facts(self._live.run, self._live.connection)

    @cached_property
    def _places(self) -> dict[str, tuple[float, float]]:
        featured = feature_tracks(self._live.catalogue, self._live.pages(), MAP_TRACKS)
        self._live.catalogue.want([track for own in featured.values() for track in own])
        return map_places(wanted_embeddings(self._live.connection))
