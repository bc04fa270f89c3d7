"""`trackmine.export`."""

import csv
from collections import Counter
from dataclasses import dataclass
from typing import Any

import duckdb
from rich.console import Console
from rich.progress import track

from trackmine.errors import TrackmineError
from trackmine.export.choice import choose_tracks
from trackmine.export.dataset import Dataset, list_pictures
from trackmine.export.formats import FORMATS, Format
from trackmine.export.images import check_recordings, write_images
from trackmine.export.plan import BOXES_SQL, plan_frames
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.settings.export import ExportSettings
from trackmine.store.owned_folder import OwnedFolder
from trackmine.store.query_output import write_csv
from trackmine.store.run import Run, open_run, select
from trackmine.store.user_csv import as_cell

INDEX = "frames.csv"
TRACKS = "tracks.csv"


@dataclass(frozen=True)
class ExportSummary:
    out: Location
    split: str
    """`sequence`, `time` or `none`."""
    frames: dict[str, int]
    """By split."""
    boxes: dict[str, dict[str, int]]
    """By class, then by split, without the doubtful ones."""
    doubtful_boxes: int
    doubtful_frames: int
    """Frames left out because the format cannot mark a doubtful box."""
    shared_tracks: int
    """Tracks that outlast the gap, and so are in both splits."""


def export(run: PathOrUrl | Run, out: PathOrUrl, progress: bool = False, **settings: Any) -> ExportSummary:
    """Write a data set into a new folder, or over an earlier export. See `ExportSettings`."""
    chosen = ExportSettings.parse(settings)
    opened, folder, form = open_run(run), OwnedFolder(Location.of(out)), FORMATS[chosen.format]
    if chosen.masks and chosen.format != "coco":
        raise TrackmineError("only COCO holds masks; leave out --masks, or use --format coco")
    if any(not name.startswith(".") for name in folder.root.names()) and INDEX not in folder.owned():
        raise TrackmineError(f"{folder.root} is neither empty nor an earlier export; choose another --out")
    recordings = {sequence.name: sequence for sequence in opened.manifest.sequences}
    with opened.connect() as connection:
        classes = choose_tracks(connection, chosen)
        plan = plan_frames(connection, chosen, form.consecutive, form.marks_doubt)
        dataset = Dataset(connection, folder.root, classes, list_pictures(connection), chosen.masks)
        pictures = dataset.pictures if chosen.images else []
        check_recordings(recordings, pictures)
        paths = [INDEX, TRACKS, *form.label_paths(dataset), *map(form.image_path, pictures)]
        folder.claim(paths)
        folder.keep_only(paths)
        (folder.root / INDEX).remove()  # it is written last, and says that the export is whole
        form.write_labels(dataset)
        written = write_images(recordings, pictures, lambda picture: folder.root / form.image_path(picture))
        for _ in track(
            written, "Images", len(pictures), console=Console(stderr=True), transient=True, disable=not progress
        ):
            pass
        boxes, doubtful, shared = _count_boxes(connection, classes)
        _write_indexes(dataset, form)
    frames = dict(Counter(picture.split for picture in dataset.pictures))
    return ExportSummary(folder.root, plan.split, frames, boxes, doubtful, plan.doubtful_frames, shared)


def _write_indexes(dataset: Dataset, form: Format) -> None:
    """What the formats have no place for: which frame of the run an image is, and which track an id is."""
    tracks = "SELECT number AS id, track_id, category, score, doubtful FROM exported SEMI JOIN counted USING (number)"
    with dataset.text(TRACKS) as file:
        write_csv(select(dataset.connection, f"{tracks} ORDER BY id"), file)
    with dataset.text(INDEX) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("image", "split", "sequence", "frame", "time"))
        writer.writerows((form.image_path(p), p.split, as_cell(p.sequence), p.frame, p.time) for p in dataset.pictures)


def _count_boxes(
    connection: duckdb.DuckDBPyConnection, classes: list[str]
) -> tuple[dict[str, dict[str, int]], int, int]:
    connection.execute(
        f"""
        CREATE TABLE counted AS SELECT number, category, doubtful, split, count(*) AS boxes
        FROM ({BOXES_SQL.format(frames="planned")}) GROUP BY ALL
        """
    )
    boxes: dict[str, dict[str, int]] = {name: {} for name in classes}
    sure = "SELECT category, split, sum(boxes) FROM counted WHERE NOT doubtful GROUP BY ALL ORDER BY ALL"
    for category, split, count in connection.sql(sure).fetchall():
        boxes[category][split] = count
    [(doubtful, shared)] = connection.sql(
        """
        SELECT coalesce(sum(boxes) FILTER (doubtful), 0),
            count(*) FILTER (NOT doubtful) - count(DISTINCT number) FILTER (NOT doubtful)
        FROM counted
        """
    ).fetchall()
    return boxes, doubtful, shared
