"""A finished job's validation, as figures and as a page."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image, ImageDraw

from trackmine.detectors.teacher import DESCRIPTION_FILE
from trackmine.jobs.examples import Example
from trackmine.jobs.job_folder import JobFolder
from trackmine.jobs.validation import DEFAULT_THRESHOLD, MIN_BOXES, Prediction, Predictions, validate
from trackmine.report.drawing import draw_boxes
from trackmine.training.usability import ClassResult

# The role of a track's boxes, and whether their frames are held out.
TRACK_USES = {"positive": ("positive", False), "held_out": ("positive", True), "negative": ("negative", False)}
_FRAMES = 16
_SIZE = (960, 600)


@dataclass(frozen=True)
class PartResults:
    """One detector's validation, as the model's page shows it."""

    results: list[ClassResult]
    frames: list[tuple[str, list[str]]]
    """Where each is from, and base64 JPEGs of it: before training, if there was a model, and after."""
    tracks: dict[str, dict[str, str]]
    """For each of `TRACK_USES`, the class of each track that the job used so, after the teacher's changes."""


def read_results(job: JobFolder) -> PartResults:
    """From a finished job. The new classes come first, and then the commonest."""
    examples, (before, after) = job.validation_examples, json.loads(job.predictions.read_bytes())
    names = {name for each in job.training_examples if each.from_run for name in each.labels("positive")}
    results = [_class_result(job, name, before, after) for name in names]
    frames = [
        (each.origin, [_picture(job, each, found[each.image]) for found in (before, after) if found])
        for each in examples[:: len(examples) // _FRAMES + 1]
    ]
    tracks = {use: _tracks(job.examples, *kind) for use, kind in TRACK_USES.items()}
    return PartResults(sorted(results, key=lambda each: (not each.new, -each.tracks, each.name)), frames, tracks)


def _tracks(examples: Sequence[Example], role: str, held_out: bool) -> dict[str, str]:
    own = (each for example in examples if example.held_out == held_out for each in example.annotations)
    return {each.track: each.label for each in own if each.track and each.role == role and each.source != "guessed"}


def _class_result(job: JobFolder, name: str, before: Predictions, after: Predictions) -> ClassResult:
    """Validate on the approved frames if they show enough of the class, and else on all that were held out."""
    examples, is_new = job.validation_examples, name in job.specification.new
    approved = [each for each in examples if name in each.complete and name not in each.missed]
    missed = [each.missed[name] for each in job.examples if name in each.missed]
    if has_approved := sum(each.labels("positive").count(name) for each in approved) >= MIN_BOXES:
        examples = approved
    teacher = job.teacher / DESCRIPTION_FILE
    suspects = json.loads(teacher.read_bytes())["suspects"] if teacher.exists() else {}
    return ClassResult(
        name,
        is_new,
        _count_tracks([each for each in job.training_examples if each.from_run], name),
        validate(examples, after, name),
        validate(examples, before, name) if before and not is_new else None,
        "approved" if has_approved else "teacher" if missed else "tracks",
        max(missed, default=0.0),
        _count_tracks(examples, name),
        2 * sum(each.familiar for each in examples) > len(examples),
        sorted(track for track, label in suspects.items() if label == name),
    )


def _count_tracks(examples: Sequence[Example], name: str) -> int:
    every = (each for example in examples for each in example.annotations)
    return len({each.track for each in every if each.track and each.role == "positive" and each.label == name})


def render_page(title: str, parts: Sequence[PartResults]) -> bytes:
    template = Environment(loader=PackageLoader("trackmine.training", ""), autoescape=True).get_template("report.html")
    results, frames = ([row for each in parts for row in getattr(each, name)] for name in ("results", "frames"))
    return template.render(title=title, results=results, frames=frames).encode()


def _picture(job: JobFolder, example: Example, found: Sequence[Prediction]) -> str:
    picture = Image.fromarray(job.read(example.image))
    picture.thumbnail(_SIZE)
    extent, pen = np.tile(picture.size, 2), ImageDraw.Draw(picture)
    for box in example.boxes("positive") * extent + (-4, -4, 4, 4):
        pen.rectangle(box.tolist(), outline="white", width=2)
    sure = [row for row in found if row[1] >= DEFAULT_THRESHOLD]
    labels, scores, boxes = (np.array([row[column] for row in sure]) for column in range(3))
    draw_boxes(np.asarray(picture), boxes.reshape(-1, 4) * extent, labels, scores).save(
        buffer := io.BytesIO(), "JPEG", quality=82
    )
    return base64.b64encode(buffer.getvalue()).decode()
