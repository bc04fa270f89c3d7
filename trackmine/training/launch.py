"""Training a model on the tracks of runs: plan its parts, run a job for each, and publish them together."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from trackmine import __version__
from trackmine.detectors.registry import find_trainer
from trackmine.detectors.riders import CYCLIST
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.cache import cache_folder
from trackmine.jobs.job_folder import JobFolder
from trackmine.progress import Progress, silent, split
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.digests import digest
from trackmine.store.run import Run
from trackmine.training.bundle import clear, write_bundle
from trackmine.training.job_control import driving, is_running, launch, launcher_words
from trackmine.training.model_folder import FinishedPart, Trained, publish, published, reserve
from trackmine.training.parts import TEACHER_FOLDER, Clusters, ModelPart, plan_parts
from trackmine.training.results import PartResults, read_results


def parse_settings(settings: Mapping[str, Any]) -> TrainingSettings:
    """Validate settings, and refuse a missing launcher, environment or data set before a long run has begun."""
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    chosen = TrainingSettings.parse(given)
    launcher_words(chosen.launcher)
    find_trainer(chosen.detector).command(Path())
    if chosen.with_coco and not Location.of(chosen.with_coco).exists():
        raise TrackmineError(f"--with-coco: {chosen.with_coco} does not exist")
    folders = {name: text for name in ("job_folder", "feature_cache") if (text := getattr(chosen, name))}
    for name, text in folders.items():
        if "://" in text:
            raise TrackmineError(f"--{name.replace('_', '-')} must be a local or mounted folder, not {text}")
    return chosen.model_copy(update={name: Location.of(text).uri for name, text in folders.items()})


def train_detector(
    runs: Sequence[Run],
    out: PathOrUrl,
    clusters: Clusters,
    settings: TrainingSettings,
    progress: Progress | None = None,
    guesses: pa.Table | None = None,
) -> Trained:
    """Train a model into `out`. A repeat resumes its jobs. `plan_parts` says what `guesses` are."""
    return train_parts(plan_parts(runs, clusters, settings, guesses), runs, Location.of(out), settings, progress)


def named_class_detector(run: Run, settings: TrainingSettings, progress: Progress | None = None) -> Trained:
    """The compact detector of a run's named classes, which is kept in the run and trained when the names change."""
    compact = settings.model_copy(update={"detector": "compact"})
    parts = plan_parts([run], (), compact)
    return train_parts(parts, [run], run.work / "detectors" / parts[0].spec.key, compact, progress)


def train_parts(
    parts: Sequence[ModelPart],
    runs: Sequence[Run],
    model: Location,
    settings: TrainingSettings,
    progress: Progress | None = None,
) -> Trained:
    """Run a job for each part that needs one, and publish the model."""
    if any(_same_folder(model, part.start.version.id) for part in parts):
        raise TrackmineError(f"{model} is the model that training starts from; choose another --out")
    reserve(model, parts)
    key = digest([(part.spec.key, part.cyclists_by_rule) for part in parts])
    default = Path(model.path, "job") if model.is_local else cache_folder() / "jobs" / digest(model.uri)
    job = JobFolder(Path(settings.job_folder or default))
    with driving(job):
        if done := published(model, key, parts):
            logging.getLogger(__name__).info("%s was trained on these tracks with these settings already", model)
            return done
        shares = split(progress or silent, *(part.needs_job for part in parts))
        finished = [
            _finish(part, JobFolder(job.root), runs[0], settings, own) for part, own in zip(parts, shares, strict=True)
        ]
        trained = publish(model, parts, finished, {"key": key, **_provenance(parts, runs, settings)})
        shutil.rmtree(job.parts, ignore_errors=True)
    return trained


def _same_folder(model: Location, start: str) -> bool:
    if model.is_local:
        return start == str(Path(model.path).resolve())
    other = Location.of(start)
    return type(other.filesystem) is type(model.filesystem) and other.path == model.path


def _finish(part: ModelPart, job: JobFolder, run: Run, settings: TrainingSettings, progress: Progress) -> FinishedPart:
    """A detector of new classes alone is small, so the run keeps it too, and `autolabel` and `train` share it."""
    finished, kept = (FinishedPart(shelf / part.spec.key) for shelf in (Location.of(job.parts), run.work / "trained"))
    if earlier := next((each for each in (finished, kept) if each.exists()), None):
        return earlier
    bundling, training = split(progress, 1, 3)
    if is_running(job):
        if job.key() != part.spec.key:
            raise TrackmineError(f"a job with other tracks or settings is running in {job.root}; wait, or stop it")
    elif not part.needs_job:
        (copy := Path(finished.folder.path)).mkdir(parents=True, exist_ok=True)
        part.start.copy_to(copy)
        finished.store(finished.folder, (), PartResults([], [], {}))
        return finished
    else:
        write_bundle(job, part, settings.for_launching_machine() if settings.launcher else settings, bundling)
    launch(job, part.trainer.command(job.root), launcher_words(settings.launcher), training)
    if part.taught:
        shutil.copytree(job.teacher, job.model / TEACHER_FOLDER, dirs_exist_ok=True)
    finished.store(Location.of(job.model), part.files, results := read_results(job))
    if part.trainer.needs_complete_labels:
        with suppress(OSError):  # the run may be read-only
            kept.store(finished.folder, part.files, results)
    clear(job)
    return finished


def _provenance(parts: Sequence[ModelPart], runs: Sequence[Run], settings: TrainingSettings) -> dict[str, Any]:
    examples = [example for part in parts for example in part.dataset.examples]
    return {
        "classes": list(
            dict.fromkeys(name for part in parts for name in part.spec.classes + [CYCLIST] * part.cyclists_by_rule)
        ),
        "package_version": __version__,
        "started_from": {part.spec.detector: part.start.version.model_dump() for part in parts},
        "settings": settings.model_dump(exclude=set(settings.EXECUTION)),
        "runs": {run.root.uri: {each.name: each.fingerprint for each in run.manifest.sequences} for run in runs},
        "frames": len({example.origin for example in examples if example.from_run}),
        "held_out_frames": list(dict.fromkeys(example.origin for example in examples if example.held_out)),
        "coco_images": list(dict.fromkeys(example.origin for example in examples if not example.from_run)),
    }
