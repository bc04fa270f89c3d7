"""Takes the user's labels into a run, as one edit."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from trackmine.autolabelling.cropping import CropTask, crop_boxes, run_embedder, track_boxes, with_embedder
from trackmine.autolabelling.new_tracks import NumberedBox, follow_objects, group_boxes
from trackmine.cores import usable_threads
from trackmine.errors import TrackmineError
from trackmine.export.export_index import ExportIndex, boxes_by_frame
from trackmine.export.label_changes import LabelChanges, compare_with_export, compare_with_run
from trackmine.export.label_files import read_labels
from trackmine.export.label_frames import FrameFinder, place_boxes
from trackmine.export.labelled_images import LabelFile
from trackmine.export.run_labels import RunLabels, run_classes
from trackmine.files import Location
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_version
from trackmine.models.embedder import Embedder
from trackmine.progress import Progress, silent
from trackmine.schemas.settings.export import ImportSettings
from trackmine.store.classes import current_names
from trackmine.store.edits import Approve, Draw
from trackmine.store.footage_index import footage_index
from trackmine.store.names import clean_name
from trackmine.store.picking import ORACLE_CLASSES_SQL
from trackmine.store.run import Run
from trackmine.store.saving import save_edit
from trackmine.tracking.outlines import run_proposer


@dataclass(frozen=True)
class ImportedLabels:
    """What one import did. `added`, `moved`, `relabelled` and `deleted` count boxes."""

    frames: int
    """That are now approved."""
    classes: list[str]
    saved: bool
    """False if the run had all of it already."""
    tracks: tuple[str, ...]
    """The ids of the new ones."""
    unmatched: list[str]
    """The file's labelled images that are no frame of the export. They were left out."""
    unlabelled: int
    """Images with no box, which were not approved. See `ImportSettings.empty`."""
    added: int = 0
    moved: int = 0
    relabelled: int = 0
    deleted: int = 0


def import_file(
    run: Run,
    file: Location,
    export: Location | None,
    settings: ImportSettings,
    progress: Progress = silent,
    subclass: str | None = None,
) -> ImportedLabels:
    """Approve the frames of a label file, and make tracks of its new boxes, whole or not at all.

    If the file's one class is the oracle's, its boxes are taken as examples of `subclass`, and that class stays.
    """
    labels, index = read_labels(file), ExportIndex.find(file, export)
    listed, is_csv = len(labels.images), not labels.lists_unlabelled
    index = None if is_csv else index
    if not (index or is_csv or settings.empty):
        labels = replace(labels, images=[image for image in labels.images if image.boxes])
    if not labels.images:
        raise TrackmineError(f"{file} has no box; --empty approves its images as showing no object")
    with (run := with_embedder(run)).connect() as connection:
        finder = FrameFinder(connection, file, run.manifest.sequences)
        keys = index.locate(labels) if index else finder.locate(labels.images, settings.sequence)
        located = [(key, image) for key, image in zip(keys, labels.images, strict=True) if key]
        unmatched = [image.where for key, image in zip(keys, labels.images, strict=True) if not key]
        if index and not located:
            raise TrackmineError(f"no image of {file}, such as {unmatched[0]}, is in {index.file}; give its --export")
        if unmatched and not index:
            raise TrackmineError(
                f"{file}: {unmatched[0]} is no frame of the run, so nothing was saved. Name a video's frame like "
                "RECORDING_000123.jpg, counting from 0, or give the --export that the images came from"
            )
        state, spell = (
            RunLabels(connection, [key for key, _ in located], index.last_edit if index else None),
            _speller(connection),
        )
        shown = {key: state.shown(key) for key, _ in located}
        declared = {spell(name) for name in labels.classes if name.strip()}
        if subclass and (narrowed := _narrowing(connection, labels, spell, subclass)):
            spell, index = narrowed, None
        if index:
            exported = shown if index.boxes is None else boxes_by_frame(index.boxes)
            exported = {
                key: [replace(box, category=spell(box.category)) for box in own] for key, own in exported.items()
            }
            frames = place_boxes(connection, file, run.manifest.sequences, located, exported, spell)
            changes = compare_with_export(state, exported, frames, declared)
        else:
            frames = place_boxes(connection, file, run.manifest.sequences, located, shown, spell)
            changes = compare_with_run(state, frames, _labelled_classes(connection, file, labels, spell))
        follow = settings.follow if settings.follow is not None else not index
        drawn = list(_draw(connection, run, changes, settings, follow, progress))
        edit = save_edit(connection, run, [*drawn, *changes.edits])
    classes = sorted({each.label for each in changes.edits if isinstance(each, Approve)})
    skipped = listed - len(labels.images)
    return ImportedLabels(len(frames), classes, bool(edit.id), edit.tracks, unmatched, skipped, **changes.counts)


def _speller(connection: duckdb.DuckDBPyConnection) -> Callable[[str], str]:
    """Spell a class as the run does today, whatever its letter case or its name at the time."""
    known = current_names(connection) | {name: name for name in sorted(run_classes(connection))}
    folded = {old.casefold(): new for old, new in known.items()}

    def spell(written: str) -> str:
        return known.get(name := clean_name(written)) or folded.setdefault(name.casefold(), name)

    return spell


def _narrowing(
    connection: duckdb.DuckDBPyConnection, labels: LabelFile, spell: Callable[[str], str], subclass: str
) -> Callable[[str], str] | None:
    """Spell a file's one class as `subclass`. None unless that class is another, and the oracle's."""
    boxed = {spell(box.category) for image in labels.images for box in image.boxes}
    others = {name for (name,) in connection.sql(ORACLE_CLASSES_SQL).distinct().fetchall()} - {spell(subclass)}
    return (lambda _: spell(subclass)) if len(boxed) == 1 and boxed <= others else None


def _labelled_classes(
    connection: duckdb.DuckDBPyConnection, file: Location, labels: LabelFile, spell: Callable[[str], str]
) -> set[str]:
    """A class that is only declared may not have been labelled. A file of empty frames is about the user's classes."""
    if boxed := {spell(box.category) for image in labels.images for box in image.boxes}:
        return boxed
    named = connection.sql("SELECT name FROM categories WHERE source = 'user' UNION SELECT label FROM approved_frames")
    if classes := {spell(name) for name in labels.classes} or {name for (name,) in named.fetchall() if name}:
        return classes
    raise TrackmineError(f"{file} has no box, and the run has no named class that its frames could be empty of")


def _draw(
    connection: duckdb.DuckDBPyConnection,
    run: Run,
    changes: LabelChanges,
    settings: ImportSettings,
    follow: bool,
    progress: Progress,
) -> Iterator[Draw]:
    """Make tracks of the new boxes, each with a crop of a frame that the user labelled."""
    by_sequence: dict[str, list[NumberedBox]] = defaultdict(list)
    for (sequence, frame), box in changes.new_boxes:
        by_sequence[sequence].append((frame, box))
    embedder = None
    if by_sequence and (model := run_embedder(run)):
        embedder = Embedder(fetch_version(model), Engine.choose(settings, usable_threads()))
    for done, (sequence, boxes) in enumerate(sorted(by_sequence.items())):
        progress("Making tracks", done, len(by_sequence))
        index, groups = footage_index(run, connection, sequence), group_boxes(boxes)
        tracks = [(label, track, track.frames.tolist()) for label, track in groups]
        if follow:
            approved = _approved_frames(connection, sequence, changes)
            tracks = list(follow_objects(run_proposer(run), index, groups, approved, settings.reach))
        shown = sorted((given[len(given) // 2], place) for place, (*_, given) in enumerate(tracks))
        wanted = [
            (frame, index.locators[index.row(frame)], tracks[place][1].boxes[tracks[place][1].frames == frame][0])
            for frame, place in shown
        ]
        crops = crop_boxes(CropTask(index.recording, wanted), embedder, silent)
        for (_, place), (crop, embedding) in zip(shown, crops, strict=True):
            label, track, given = tracks[place]
            yield Draw(sequence, label, track_boxes(track), [crop], embedding, given)
        progress("Making tracks", done + 1, len(by_sequence))


def _approved_frames(
    connection: duckdb.DuckDBPyConnection, sequence: str, changes: LabelChanges
) -> dict[str, np.ndarray]:
    rows = connection.execute("SELECT label, frame FROM approved_frames WHERE sequence = ?", [sequence]).fetchall()
    rows += [(e.label, e.frame) for e in changes.edits if isinstance(e, Approve) and e.sequence == sequence]
    labels = {box.category for _, box in changes.new_boxes}
    return {label: np.array([frame for own, frame in rows if own == label], int) for label in labels}
