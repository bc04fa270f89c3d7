"""Dividing the classes of runs between the detectors of one model, and giving each its data set."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackmine import __version__
from trackmine.detectors.registry import find_trainer
from trackmine.detectors.riders import BICYCLE, CYCLIST, PERSON
from trackmine.detectors.teacher import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.trainer import Start, Trainer
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.geometry.boxes import areas, sizes
from trackmine.jobs.job_folder import Specification
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.sources.digests import digest
from trackmine.store.run import Run
from trackmine.training.coco_examples import add_coco, coco_classes
from trackmine.training.cyclists import as_cyclists, find_riders
from trackmine.training.track_roles import GUESSES, assign_roles, boxes_in, choose_frames, classify_tracks, given_boxes
from trackmine.training.training_set import RunFrames, TrainingSet, add_run

Clusters = Sequence[int] | Literal["best"]

BEST_CLUSTERS = 3
TEACHER_FOLDER = "teacher"
# Of `max_frames`, for a detector that needs complete labels: the frames with annotations, and all of them.
_ANNOTATED_SHARE, TAUGHT_SHARE = 0.11, 0.18
# The teacher sees a window of a frame in which the median object is a patch and a half of its input across.
_WINDOW_OBJECTS = 16
_MIN_WINDOW, _MAX_WINDOW = 384, 0.8  # pixels, and the share of a frame from which it is seen whole


@dataclass(frozen=True)
class ModelPart:
    """One detector of a model."""

    trainer: Trainer
    start: Start
    dataset: TrainingSet
    spec: Specification
    runs: Sequence[Run]
    taught: list[str]
    """The classes that the teacher labels."""
    cyclists_by_rule: bool = False

    @property
    def needs_job(self) -> bool:
        """Otherwise its starting weights go into the model as they are."""
        return bool(self.dataset.examples or self.spec.hidden)

    @property
    def files(self) -> list[str]:
        """What it adds to the model's folder."""
        teacher = [f"{TEACHER_FOLDER}/{name}" for name in (TENSOR_FILE, DESCRIPTION_FILE) if self.taught]
        return [*self.trainer.files, *teacher]


@dataclass(frozen=True)
class _Source:
    run: Run
    connection: duckdb.DuckDBPyConnection
    tracks: pa.Table
    given: pa.Table
    riders: dict[str, str]


def plan_parts(
    runs: Sequence[Run], clusters: Clusters, settings: TrainingSettings, guesses: pa.Table | None = None
) -> list[ModelPart]:
    """The detector that was asked for, and then the one that takes its new classes, if there are any.

    `guesses` are boxes in a single run that start classes of which it has no named track: see `track_roles.GUESSES`.
    """
    if len(runs) > 1 and clusters:
        raise TrackmineError("each run numbers its own clusters, so with several runs name them with `trackmine name`")
    trainer = find_trainer(settings.detector)
    oracles = list(dict.fromkeys(run.manifest.models["oracle"] for run in runs if "oracle" in run.manifest.models))
    start = trainer.start(settings, oracles)
    hidden = _hidden_classes(runs, start)
    with ExitStack() as stack:
        sources = [_read(run, stack, clusters, start, settings, guesses or GUESSES.empty_table()) for run in runs]
        given = {
            name
            for each in sources
            for name in _classes(each.given, pc.field("x1").is_valid() & (pc.field("role") == "positive"))
        }
        named = given.union(*(_classes(each.tracks, pc.field("named")) for each in sources))
        present = named.union(*(_classes(each.tracks, pc.field("class").is_valid()) for each in sources))
        if not present:
            raise TrackmineError(
                "there is nothing to train on: no track is named, or is of a known class with a score of at least "
                f"{settings.min_track_score}. Name some with `trackmine review`, or give --clusters"
            )
        labelled = (
            coco_classes(Location.of(settings.with_coco), [*present, *start.classes]) if settings.with_coco else set()
        )
        if not trainer.new_classes_go_to:
            wanted = named if trainer.needs_complete_labels and named else present | {CYCLIST}
            merged = [
                replace(each, tracks=as_cyclists(each.tracks, each.riders))
                if CYCLIST in wanted
                else replace(each, riders={})
                for each in sources
            ]
            hidden |= start.placeholders & present
            return [_part(settings.detector, start, merged, wanted | labelled, hidden, settings)]
        known, second = set(start.classes) - hidden - start.placeholders, trainer.new_classes_go_to
        earlier = find_trainer(second).start(settings, oracles)
        has_riders = any(each.riders for each in sources) and {PERSON, BICYCLE} <= known
        sources = [replace(each, riders={}) for each in sources]
        new = (present | labelled) - known - ({CYCLIST, *earlier.classes} - named)
        learns = start.tunable and (settings.tune_known or not new or bool(labelled & known))
        if not learns:
            how = "; --tune-known adapts them too" if start.tunable else ""
            logging.getLogger(__name__).info("The known classes stay as %s has them%s", start.version.id, how)
        first = _part(
            settings.detector, start, sources, known if learns else set(), hidden if start.tunable else set(), settings
        )
        parts = [replace(first, cyclists_by_rule=has_riders or (start.reports_cyclists and settings.cyclists))]
        return [*parts, _part(second, earlier, sources, new, set(), settings)] if new or earlier.classes else parts


def _read(
    run: Run, stack: ExitStack, clusters: Clusters, start: Start, settings: TrainingSettings, guesses: pa.Table
) -> _Source:
    connection = stack.enter_context(run.connect(findings=False))
    if clusters == "best":
        from trackmine.discovery.ranking import cluster_order

        is_lone = len(cluster_order(connection)) < 2  # then it is all that was found, which may be of several kinds
        clusters = [] if is_lone else cluster_order(connection, undecided_only=True)[:BEST_CLUSTERS]
    names = {int(number): f"cluster-{number}" for number in clusters}
    known = set(start.classes) - start.placeholders
    tracks = classify_tracks(connection, names, known, settings.min_track_score)
    riders = find_riders(connection, tracks) if settings.cyclists else {}
    return _Source(run, connection, tracks, given_boxes(connection, known, guesses), riders)


def _classes(rows: pa.Table, condition: pc.Expression) -> set[str]:
    return set(filter(None, rows.filter(condition)["class"].unique().to_pylist()))


def _hidden_classes(runs: Sequence[Run], start: Start) -> set[str]:
    """What every run hid from its oracle stays hidden, or it would compete with the class that takes its place."""
    lists = (run.manifest.settings.get("hide_class") for run in runs)
    return set(start.classes).intersection(*(each if isinstance(each, list) else () for each in lists))


def _part(
    kind: str, start: Start, sources: Sequence[_Source], classes: set[str], hidden: set[str], settings: TrainingSettings
) -> ModelPart:
    trainer = find_trainer(kind)
    if is_dense := trainer.needs_complete_labels:
        hidden = classes & set(start.classes)  # an earlier model's network keeps only those that are not learnt anew
    new = sorted(classes - (set(start.classes) - hidden))
    shares = np.multiply((_ANNOTATED_SHARE, TAUGHT_SHARE), len(new) ** 0.5) if is_dense else (1, 0)
    counts = [math.ceil(share * settings.max_frames / len(sources)) for share in (*shares, 1)]
    chosen = [_frames(source, sorted(classes), new, counts) for source in sources if classes]
    objects, frames = _extents(chosen)
    dataset = TrainingSet(trainer.input_size(areas(objects), frames.prod(1), settings.enlarge))
    if is_dense and settings.likeness and len(objects):
        dataset.window = _window(objects, frames)
    for own in chosen:
        add_run(dataset, own, settings.held_out, partial_labels=not is_dense)
    if settings.with_coco and classes:
        images = Location.of(settings.coco_images) if settings.coco_images else None
        add_coco(dataset, Location.of(settings.with_coco), images, classes, settings.max_frames)
    fixed = settings.model_dump(exclude={*settings.EXECUTION, "detector", "tune_known"})
    spec = Specification(
        key=digest(__version__, kind, fixed, start.version.revision, sorted(hidden), dataset.examples),
        detector=kind,
        start=start.kind,
        known=start.classes,
        hidden=sorted(hidden & set(dataset.trained) if is_dense else hidden),
        trained=dataset.trained,
        sides=list(dataset.input_size.sides),
        pixels=dataset.input_size.pixels,
        **settings.model_dump(
            include={"steps", "batch", "learning_rate", "seed", "step_back", "device", "precision", "feature_cache"}
        ),
    )
    in_runs = {name for each in dataset.examples if each.from_run for name in each.labels("positive")}
    taught = [name for name in spec.new if name in in_runs and settings.likeness]
    return ModelPart(trainer, start, dataset, spec, [source.run for source in sources], taught)


def _frames(source: _Source, classes: list[str], new: list[str], counts: list[int]) -> RunFrames:
    roles = assign_roles(source.connection, source.tracks, classes, new)
    given = source.given.filter(pc.field("class").isin(classes))
    frames = choose_frames(source.connection, roles, given, *counts)
    recordings = {sequence.name: sequence for sequence in source.run.manifest.sequences}
    boxes = boxes_in(source.connection, roles, frames).to_pylist()
    return RunFrames(
        recordings, frames.to_pylist(), boxes, given.filter(pc.field("x1").is_valid()).to_pylist(), source.riders
    )


def _extents(chosen: Sequence[RunFrames]) -> tuple[np.ndarray, np.ndarray]:
    """Each positive box, and its frame's width and height, in square pixels."""
    rows = []
    for run in chosen:
        frames = {(row["sequence"], row["frame"]): run.sizes(row) for row in run.frames}
        rows += [
            (*(row[edge] for edge in BOX_COLUMNS), *frames[place][0], *frames[place][1])
            for row in (*run.boxes, *run.given)
            if (row.get("positive") or row.get("role") == "positive")
            and (place := (row["sequence"], row["frame"])) in frames
        ]
    boxes, stored, shown = np.split(np.array(rows).reshape(-1, 8), [4, 6], axis=1)
    return boxes * np.tile(shown / stored, 2), shown


def _window(objects: np.ndarray, frames: np.ndarray) -> float:
    """The side of the teacher's window, as a share of a frame's longer side. It holds the large objects too."""
    longer = frames.max(1)
    usual, large = np.median(np.sqrt(areas(objects)) / longer), np.quantile(sizes(objects).max(1) / longer, 0.9)
    share = max(_WINDOW_OBJECTS * usual, 2 * large, _MIN_WINDOW / np.median(longer))
    return round(float(share), 1 if share > 0.25 else 2) if share < _MAX_WINDOW else 1.0
