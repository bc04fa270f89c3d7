"""Train a detector on the tracks of runs."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from trackmine import __version__
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.conversion import cache_folder
from trackmine.inference.remote import fetch_weights
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.digests import digest
from trackmine.store.run import Run, open_run
from trackmine.training.bundle import Progress, clear, specify, write_bundle
from trackmine.training.coco_examples import add_coco
from trackmine.training.launching import driving, is_running, job_command, launch, launcher_words
from trackmine.training.model_folder import Trained, publish, published, reserve
from trackmine.training.plan import Plan
from trackmine.training.run_examples import add_run
from trackmine.training.runtime.job_folder import JobFolder
from trackmine.training.starts import Start, detr_start, rcnn_start
from trackmine.training.track_choice import best_clusters

BEST_CLUSTERS = 3

Runs = PathOrUrl | Run | Sequence[PathOrUrl | Run]
Clusters = Sequence[int] | Literal["best"]


def train(
    runs: Runs, out: PathOrUrl, *, clusters: Clusters = (), progress: Progress | None = None, **settings: Any
) -> Trained:
    """Adapt a detector to the runs' known classes, and add their named categories. See `TrainingSettings`.

    Each of `clusters`, or of the `"best"` few, becomes a class too, such as `cluster-7`. A repeat resumes the job.
    """
    chosen = parse_settings(settings)
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    opened = list({run.root: run for run in map(open_run, given)}.values())
    weights = chosen.weights and (
        str(fetch_weights(chosen.weights).folder) if "://" in chosen.weights else chosen.weights
    )
    start = detr_start(weights, opened) if chosen.detector == "detr" else rcnn_start(weights)
    return train_plan(plan_training(opened, clusters, start, chosen), opened, start, out, chosen, progress)


def parse_settings(settings: Mapping[str, Any]) -> TrainingSettings:
    """Also refuses a launcher, an environment or a data set that is missing, which a long run should learn first."""
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    chosen = TrainingSettings.parse(given)
    launcher_words(chosen.launcher)
    job_command(JobFolder(Path()), chosen.detector)
    if chosen.with_coco and not Location.of(chosen.with_coco).exists():
        raise TrackmineError(f"--with-coco: {chosen.with_coco} does not exist")
    folders = {name: text for name in ("job_folder", "feature_cache") if (text := getattr(chosen, name))}
    for name, text in folders.items():
        if "://" in text:
            raise TrackmineError(f"--{name.replace('_', '-')} must be a local or mounted folder, not {text}")
    return chosen.model_copy(update={name: Location.of(text).uri for name, text in folders.items()})


def plan_training(runs: Sequence[Run], clusters: Clusters, start: Start, settings: TrainingSettings) -> Plan:
    if len(runs) > 1 and clusters:
        raise TrackmineError("each run numbers its own clusters, so with several runs name them with `trackmine name`")
    plan = Plan(settings.enlarge)
    for run in runs:
        numbers = best_clusters(run, BEST_CLUSTERS) if clusters == "best" else clusters
        names = {int(number): f"cluster-{number}" for number in numbers}
        add_run(plan, run, settings, names, start.classes, -(-settings.max_frames // len(runs)))
    plan.examples = list({example.image: example for example in plan.examples}.values())  # runs may share a recording
    if not plan.taught:
        raise TrackmineError(
            f"there is nothing to train on: no track is named, or is of a known class with a score of at least "
            f"{settings.min_track_score}. Name some with `trackmine review`, or give --clusters"
        )
    if settings.with_coco:
        images = Location.of(settings.coco_images) if settings.coco_images else None
        add_coco(plan, Location.of(settings.with_coco), images, start.classes, settings.max_frames)
    return plan


def train_plan(
    plan: Plan,
    runs: Sequence[Run],
    start: Start,
    out: PathOrUrl,
    settings: TrainingSettings,
    progress: Progress | None = None,
) -> Trained:
    """Bundle, launch and publish."""
    model, report = Location.of(out), progress or (lambda stage, done, total: None)
    if model.is_local and start.version.id == str(Path(model.path).resolve()):
        raise TrackmineError(f"{model} is the model that training starts from; choose another --out")
    hidden = sorted({*_hidden_classes(runs, start), *start.placeholders.intersection(plan.taught)})
    spec = specify(plan, start, hidden, settings)
    reserve(model, settings.detector)
    default = Path(model.path, "job") if model.is_local else cache_folder() / "jobs" / digest(model.uri)
    job = JobFolder(Path(settings.job_folder or default))
    with driving(job):
        if not is_running(job):
            if done := published(model, spec.key, settings.detector):
                logging.getLogger(__name__).info("%s was trained on these tracks with these settings already", model)
                return done
            write_bundle(job, spec, plan, start, settings, report)
        elif job.specification.key != spec.key:
            raise TrackmineError(f"a job with other tracks or settings is running in {job.root}; wait, or stop it")
        launch(job, job_command(job, settings.detector), launcher_words(settings.launcher), report)
        trained = publish(job, model, _provenance(plan, runs, start, settings))
        clear(job)
    return trained


def _hidden_classes(runs: Sequence[Run], start: Start) -> list[str]:
    """What every run hid from its oracle stays hidden, or it would compete with the class that takes its place."""
    lists = (run.manifest.settings.get("hide_class") for run in runs)
    return sorted(set(start.classes).intersection(*(each if isinstance(each, list) else () for each in lists)))


def _provenance(plan: Plan, runs: Sequence[Run], start: Start, settings: TrainingSettings) -> dict[str, Any]:
    marks = [mark for example in plan.examples for mark in example.marks if mark.track]
    return {
        "package_version": __version__,
        "started_from": start.version.model_dump(),
        "settings": settings.model_dump(exclude=set(settings.EXECUTION)),
        "runs": {run.root.uri: {each.name: each.fingerprint for each in run.manifest.sequences} for run in runs},
        "frames": sum(example.from_run for example in plan.examples),
        "coco_images": [example.origin for example in plan.examples if not example.from_run],
        "tracks": {
            role: {mark.track: mark.label for mark in marks if mark.role == role}
            for role in ("taught", "held_out", "rejected")
        },
    }
