"""A model's folder, which changes only once a job has finished."""

import json
import shutil
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from trackmine.detectors.faster_rcnn.files import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.owned_folder import OwnedFolder
from trackmine.training.held_out import ClassResult, judge
from trackmine.training.report_page import render_gallery
from trackmine.training.runtime.job_folder import JobFolder

RECORD, GALLERY = "training.json", "report/index.html"
_FILES = {
    "detr": (TENSOR_FILE, "config.json", "preprocessor_config.json"),
    "faster-rcnn": (TENSOR_FILE, DESCRIPTION_FILE),
}


@dataclass(frozen=True)
class Trained:
    model: Location
    gallery: Location
    results: list[ClassResult]


def reserve(out: Location, detector: str) -> None:
    """Refuse, before any work, a folder in which the model would replace anything but a model."""
    folder = OwnedFolder(out)
    if out.filesystem.isfile(out.path) or ((owned := folder.owned()) and RECORD not in owned):
        raise TrackmineError(f"{out} holds something that `train` did not write; choose another --out")
    folder.claim([*_FILES[detector], RECORD, GALLERY])


def published(out: Location, key: str, detector: str) -> Trained | None:
    """The model that is there, if it is whole and is the result of this very job."""
    if not all((out / name).exists() for name in (*_FILES[detector], RECORD, GALLERY)):
        return None
    try:
        record = json.loads((out / RECORD).read_bytes())
        results = TypeAdapter(list[ClassResult]).validate_python(record["held_out"])
        return Trained(out, out / GALLERY, results) if record["key"] == key else None
    except (ValueError, KeyError, TypeError):
        return None


def publish(job: JobFolder, out: Location, provenance: dict[str, Any]) -> Trained:
    """The record goes first and comes back last. The job keeps its result until then, so a repeat mends a kill."""
    spec, answers = job.specification, json.loads(job.predictions.read_bytes())
    results = judge(job.examples, answers, spec.new)
    gallery = render_gallery(out.name, results, job.examples, answers, job.images)
    record = {"key": spec.key, "classes": spec.classes, **provenance, "held_out": [asdict(each) for each in results]}
    (out / RECORD).remove()
    for name in _FILES[spec.detector]:
        with (out / name).staged() as path:
            shutil.copyfile(job.model / name, path)
    (out / GALLERY).write_bytes(gallery)
    OwnedFolder(out).keep_only([*_FILES[spec.detector], RECORD, GALLERY])
    (out / RECORD).write_bytes(json.dumps(record, indent=1).encode())
    return Trained(out, out / GALLERY, results)
