"""Writes a data set: its labels, images, indexes and page of samples."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.export.choice import Completeness, choose_tracks, named_classes
from trackmine.export.coco import CocoFormat
from trackmine.export.dataset import Dataset, LabelFormat, list_images
from trackmine.export.frame_choice import BOXES_SQL, choose_frames
from trackmine.export.image_files import check_recordings, missing_sequences, write_images
from trackmine.export.kitti import KittiObjectFormat, KittiTrackingFormat
from trackmine.export.mot import MotFormat
from trackmine.export.samples import render_samples
from trackmine.export.yolo import YoloFormat
from trackmine.files import Location
from trackmine.schemas.settings.export import ExportSettings
from trackmine.store.ownership import OwnedFolder
from trackmine.store.query_output import write_csv
from trackmine.store.run import Run, select

FORMATS: dict[str, LabelFormat] = {
    "coco": CocoFormat(),
    "yolo": YoloFormat(),
    "mot": MotFormat(),
    "kitti": KittiObjectFormat(),
    "kitti-tracking": KittiTrackingFormat(),
}

Completer = Callable[[list[str], list[str], bool], Completeness]
"""Completes the labels of some classes in some sequences, or with False only tells which are complete."""

FRAMES_FILE = "frames.csv"
BOXES_FILE = "boxes.parquet"
SAMPLES_FILE = "samples.html"

# What the formats have no place for. FRAMES_FILE is written last, and says that the export is whole.
_INDEXES = {
    "tracks.csv": """
        SELECT number AS id, track_id, category, score, doubtful FROM exported SEMI JOIN counted USING (number)
        ORDER BY id
    """,
    "left_out.csv": "FROM left_out",
    FRAMES_FILE: """
        SELECT image, split, sequence, frame, time, width, height FROM planned JOIN image_paths USING (id) ORDER BY id
    """,
}


@dataclass(frozen=True)
class ExportSummary:
    out: Location
    format: str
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
    left_out: dict[str, int]
    """Chosen tracks that are in no exported frame, by reason. `left_out.csv` lists them."""
    incomplete: dict[str, str]
    """The named classes whose unnamed objects have no box, each with the reason."""

    @property
    def samples(self) -> Location:
        """The page of sample images."""
        return self.out / SAMPLES_FILE


class DatasetWriter:
    """Writes one export. Building it checks the settings and the folder, and changes nothing."""

    def __init__(self, run: Run, out: Location, settings: ExportSettings) -> None:
        self._run, self._folder, self._settings = run, OwnedFolder(out), settings
        self._format = FORMATS[settings.format]
        self._missing = [each.name for each in missing_sequences(run)] if settings.images else []
        if settings.masks and settings.format != "coco":
            raise TrackmineError("only COCO holds masks; leave out --masks, or use --format coco")
        if any(not name.startswith(".") for name in out.names()) and FRAMES_FILE not in self._folder.owned():
            raise TrackmineError(f"{out} is neither empty nor an earlier export; choose another --out")

    def write(self, completer: Completer, progress: Callable[[str, float, int], None]) -> ExportSummary:
        labels = self._complete(completer)
        settings, form, root = self._settings, self._format, self._folder.root
        recordings = {sequence.name: sequence for sequence in self._run.manifest.sequences}
        with self._run.connect() as connection:
            classes = choose_tracks(connection, settings, labels.complete, form.marks_doubt)
            choice = choose_frames(connection, settings, form.consecutive, form.marks_doubt, self._missing)
            dataset = Dataset(connection, root, classes, list_images(connection), settings.masks, labels.incomplete)
            images = dataset.images if settings.images else []
            check_recordings(recordings, images)
            paths = [*_INDEXES, BOXES_FILE, SAMPLES_FILE, *form.label_paths(dataset), *map(form.image_path, images)]
            self._folder.claim(paths)
            self._folder.keep_only(paths)
            (root / FRAMES_FILE).remove()
            form.write_labels(dataset)
            for done, _ in enumerate(write_images(recordings, images, lambda image: root / form.image_path(image)), 1):
                progress("Images", done, len(images))
            boxes, doubtful, shared = _count_boxes(connection, classes)
            left_out = dict(connection.sql("SELECT reason, count(*) FROM left_out GROUP BY 1 ORDER BY 1").fetchall())
            (root / SAMPLES_FILE).write_bytes(render_samples(dataset, form, boxes, settings.images))
            _write_indexes(dataset, form)
        frames = dict(Counter(image.split for image in dataset.images))
        return ExportSummary(
            root,
            settings.format,
            choice.split,
            frames,
            boxes,
            doubtful,
            choice.doubtful_frames,
            shared,
            left_out,
            labels.incomplete,
        )

    def _complete(self, completer: Completer) -> Completeness:
        with self._run.connect() as connection:
            classes, sequences = named_classes(connection, self._settings)
        sequences = [name for name in sequences if name not in self._missing]
        labels = completer(classes, sequences, self._settings.complete is not False) if classes else Completeness()
        for name, reason in labels.incomplete.items():
            if self._settings.complete:
                raise TrackmineError(f"the labels of {name} cannot be completed, so nothing was exported: {reason}")
            logging.getLogger(__name__).warning("The labels of %s are not complete: %s", name, reason)
        return labels


def _write_indexes(dataset: Dataset, form: LabelFormat) -> None:
    with (dataset.root / BOXES_FILE).staged() as path:
        boxes = dataset.connection.sql(f"{BOXES_SQL.format(frames='planned')} ORDER BY id, number")
        boxes.select("sequence, frame, track_id, category, doubtful, x1, y1, x2, y2").to_parquet(str(path))
    paths = {"id": [image.id for image in dataset.images], "image": list(map(form.image_path, dataset.images))}
    dataset.connection.register("image_paths", pa.table(paths))
    for name, sql in _INDEXES.items():
        with dataset.text(name) as file:
            write_csv(select(dataset.connection, sql), file)


def _count_boxes(
    connection: duckdb.DuckDBPyConnection, classes: list[str]
) -> tuple[dict[str, dict[str, int]], int, int]:
    connection.execute(
        f"""
        CREATE TABLE counted AS SELECT number, category, doubtful, split, count(*) AS boxes, max(id) AS last_image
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
