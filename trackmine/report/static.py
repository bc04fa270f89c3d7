"""The report: a page and its pictures, in a folder that opens from disk and can be moved."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from trackmine.errors import TrackmineError
from trackmine.report.arrangement import map_places
from trackmine.report.catalogue import Catalogue, Json, feature_tracks
from trackmine.report.clips import choose_clips, write_clips
from trackmine.report.page import render_page, run_facts
from trackmine.report.thumbnails import crops, placements, thumbnails
from trackmine.schemas.settings.report import ReportSettings
from trackmine.store.owned_folder import OwnedFolder
from trackmine.store.run import Run

FOLDER = "report"
PAGE = "index.html"
VIDEO = "tracks.webm"
CHAPTERS = "tracks.json"

_WRITERS = 16  # small files, whose cost is the wait for the disk or the network


def write_report(run: Run, settings: ReportSettings) -> str | None:
    """Write the pictures, then the page, then remove the old page's pictures. Give what kept it from a new video."""
    folder = OwnedFolder(run.root / FOLDER)
    with run.connect() as connection:
        catalogue = Catalogue(connection)
        pages = catalogue.groups()
        members = feature_tracks(catalogue, pages, settings.max_tracks)
        cards = {card["track_id"]: card for card in catalogue.cards([t for own in members.values() for t in own])}
        for track, placement in placements(connection).items():
            cards[track] |= placement
        for card in cards.values():
            card["crop"] = _picture_path("crops", card["track_id"])
            card["picture"] = _picture_path("frames", card["sequence"], card["frame"])
        paths = {PAGE, *(card[kind] for card in cards.values() for kind in ("crop", "picture"))}
        folder.claim([*paths, VIDEO, CHAPTERS])
        _write_pictures(run, ((cards[track]["crop"], crop) for track, crop in crops(connection, "wanted")))
        _write_pictures(run, ((_picture_path("frames", *key), jpeg) for *key, jpeg in thumbnails(connection)))
        content = {"live": False, "pages": pages, "members": members, "cards": cards, "map": map_places(connection)}
        video = _video(run, catalogue, settings.video_seconds)
    (folder.root / PAGE).write_bytes(render_page(content | run_facts(run) | {"video": video}), run.staging)
    folder.keep_only(paths | ({VIDEO, CHAPTERS} if "url" in video else set()))
    return video.get("note")


def saved_video(run: Run) -> Json:
    """The video of the last report, if it has one."""
    if not (chapters := run.root / FOLDER / CHAPTERS).exists():
        return {}
    return {"url": VIDEO, "chapters": json.loads(chapters.read_bytes())}


def _video(run: Run, catalogue: Catalogue, seconds: float) -> Json:
    if not (clips := choose_clips(catalogue.connection, seconds)):
        return {}
    recordings = {sequence.name: sequence for sequence in run.manifest.sequences}
    try:
        with (run.root / FOLDER / VIDEO).staged(run.staging) as path:
            chapters = write_clips(catalogue.connection, recordings, clips, path)
    except TrackmineError as error:
        earlier = saved_video(run)
        outcome = "This video is from an earlier report" if "url" in earlier else "There is no video"
        return earlier | {"note": f"{outcome}: {error}"}
    (run.root / FOLDER / CHAPTERS).write_bytes(json.dumps(chapters).encode(), run.staging)
    return saved_video(run)


def _picture_path(kind: str, *key: object) -> str:
    return f"{kind}/{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.jpg"


def _write_pictures(run: Run, pictures: Iterator[tuple[str, bytes]]) -> None:
    with ThreadPoolExecutor(_WRITERS) as pool:
        while batch := list(islice(pictures, 16 * _WRITERS)):
            list(pool.map(lambda item: (run.root / FOLDER / item[0]).write_bytes(item[1], run.staging), batch))
