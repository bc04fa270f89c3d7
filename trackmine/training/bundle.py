"""Writing a job's folder, so that the job needs neither the run nor the recordings nor a network."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache

import numpy as np
from PIL import Image

from trackmine.cores import usable_threads
from trackmine.inference.engine import Engine
from trackmine.inference.remote import fetch_weights
from trackmine.models.embedder import PatchEmbedder
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.digests import digest
from trackmine.training.likeness import FITTED_FRAMES, Patches, judged_classes, mark_unlike
from trackmine.training.plan import Plan
from trackmine.training.runtime.job_folder import JobFolder, Specification, write_json
from trackmine.training.starts import Start

Progress = Callable[[str, float, int], None]
"""A stage's name, how much of it is done, and its total."""

_TESTED_FRAMES = 100


def specify(plan: Plan, start: Start, hidden: list[str], settings: TrainingSettings) -> Specification:
    """The test frames show each track that was kept out once, then twice, then thrice, and then come any others."""
    tested: dict[str, None] = {}
    frames = sorted((example for example in plan.examples if example.from_run), key=lambda example: example.image)
    for wanted in range(1, 4):
        views: dict[str, int] = {}
        for example in frames:
            tracks = [mark.track for mark in example.marks if mark.role == "held_out"]
            if example.image in tested or any(views.get(track, 0) < wanted for track in tracks):
                tested[example.image] = None
                views |= {track: views.get(track, 0) + 1 for track in tracks}
    tested |= dict.fromkeys(example.image for example in frames)
    fixed = settings.model_dump(exclude=set(settings.EXECUTION))
    return Specification(
        key=digest(fixed, start.version.revision, hidden, plan.examples),
        start=start.kind,
        known=start.classes,
        hidden=hidden,
        taught=plan.taught,
        sides=list(plan.sides),
        tested=list(tested)[:_TESTED_FRAMES],
        **settings.model_dump(include={"detector", "steps", "batch", "learning_rate", "seed", "device", "precision"}),
        step_back=settings.step_back,
        feature_cache=settings.feature_cache,
    )


def write_bundle(
    job: JobFolder, spec: Specification, plan: Plan, start: Start, settings: TrainingSettings, progress: Progress
) -> None:
    """A bundle with the same key is kept, with its checkpoint. The list of examples comes last, and vouches for it."""
    if not (job.examples_file.exists() and JobFolder(job.root).specification.key == spec.key):
        clear(job)
        job.status_file.unlink(missing_ok=True)
    write_json(job.specification_file, asdict(spec))
    if job.examples_file.exists():
        return
    job.images.mkdir(parents=True)
    job.start.mkdir()
    start.copy_to(job.start)
    left = {example.image for example in plan.examples}
    for name, pixels in (each for pictures in plan.pictures for each in pictures() if each[0] in left):
        Image.fromarray(pixels).save(job.images / name, quality=95, subsampling=0)
        left.remove(name)
        progress("Bundling frames", len(plan.examples) - len(left), len(plan.examples))
    examples, judged = plan.examples, judged_classes(plan.examples, spec.new)
    if judged and settings.likeness:
        examples = list(mark_unlike(examples, judged, _patches(job, plan, settings, progress)))
    write_json(job.examples_file, [asdict(example) for example in examples])


def _patches(job: JobFolder, plan: Plan, settings: TrainingSettings, progress: Progress) -> Patches:
    embed = PatchEmbedder(fetch_weights(settings.likeness_model), Engine.choose(settings, usable_threads()))
    total, seen = sum(example.from_run for example in plan.examples), set()

    @lru_cache(FITTED_FRAMES)
    def patches(image: str) -> np.ndarray:
        seen.add(image)
        progress("Comparing frames with the new classes", len(seen), total)
        with Image.open(job.images / image) as picture:
            return embed(np.asarray(picture))

    return patches


def clear(job: JobFolder) -> None:
    """Leave only the specification, the script, the status and the log."""
    job.examples_file.unlink(missing_ok=True)
    for folder in (job.bundle, job.work):
        if folder.exists():
            shutil.rmtree(folder)
