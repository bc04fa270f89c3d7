"""Takes corrected labels back into a run, as one edit."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import duckdb

from trackmine.autolabelling.cropping import CropTask, crop_boxes, run_embedder
from trackmine.cores import usable_threads
from trackmine.errors import TrackmineError
from trackmine.export.corrected_files import read_corrected
from trackmine.export.export_index import ExportIndex
from trackmine.export.label_changes import NewTrack, compare_labels
from trackmine.files import Location
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_version
from trackmine.models.embedder import Embedder
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.store.corrections import Draw, correct
from trackmine.store.run import Run
from trackmine.store.track_rows import TrackBox


@dataclass(frozen=True)
class ImportedLabels:
    """What one import did. `added`, `moved`, `relabelled` and `deleted` count boxes."""

    frames: int
    strangers: list[str]
    """The file's images that the export does not have. They were left out."""
    added: int = 0
    moved: int = 0
    relabelled: int = 0
    deleted: int = 0
    crowds: int = 0
    """New crowd regions, which a run has no place for. They were left out."""


def import_corrections(run: Run, file: Location, export: Location | None, settings: EngineSettings) -> ImportedLabels:
    """Save what a label file changes in an export, whole or not at all."""
    corrected, index = read_corrected(file), ExportIndex(file, export)
    with run.connect() as connection:
        frames, strangers = index.locate(connection, corrected.images)
        if not frames:
            example = f", such as {strangers[0]}," if strangers else ""
            raise TrackmineError(f"no image of {file}{example} is in {index.file}; give the --export that it came from")
        changes = compare_labels(connection, index, corrected, frames)
        if edits := [*changes.edits, *_drawn(connection, run, changes.new_tracks, settings)]:
            correct(connection, run, edits)
    return ImportedLabels(len(frames), strangers, **changes.counts)


def _drawn(
    connection: duckdb.DuckDBPyConnection, run: Run, tracks: list[NewTrack], settings: EngineSettings
) -> Iterator[Draw]:
    """Give each new track a crop, from its middle frame."""
    embedder = None
    if tracks and (model := run_embedder(run)):
        embedder = Embedder(fetch_version(model), Engine.choose(settings, usable_threads()))
    recordings = {sequence.name: sequence for sequence in run.manifest.sequences}
    for name, group in groupby(
        sorted(tracks, key=lambda each: (each.sequence, each.middle)), lambda each: each.sequence
    ):
        own = list(group)
        locators = dict(connection.execute("SELECT frame, locator FROM frames WHERE sequence = ?", [name]).fetchall())
        task = CropTask(
            recordings[name], [(each.middle, locators[each.middle], each.boxes[each.middle]) for each in own]
        )
        for track, (crop, embedding) in zip(own, crop_boxes(task, embedder, lambda share: None), strict=True):
            boxes = [TrackBox(frame, tuple(track.boxes[frame].tolist()), True) for frame in sorted(track.boxes)]
            yield Draw(name, track.name, boxes, [crop], embedding)
