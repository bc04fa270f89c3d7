"""The kinds of detector, and loading whichever a model's folder holds."""

import os
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from trackmine.detectors.protocol import Detector, Resolution
from trackmine.errors import TrackmineError
from trackmine.files import PathOrUrl
from trackmine.inference.engine import Engine
from trackmine.inference.remote import fetch_weights
from trackmine.inference.weights import Weights
from trackmine.schemas.settings.mining import MiningSettings


@dataclass(frozen=True)
class DetectorKind:
    """Code is named as `module:attribute` under this package, and imported only when a model of the kind is used."""

    marker: str
    """The file by which a folder is known to hold one."""
    loader: str
    """Takes `Weights`, an `Engine` and a `Resolution`, and gives a `Detector`."""


KINDS = {
    "camera": DetectorKind("camera.json", "camera.storage:load_camera_detector"),
    "faster-rcnn": DetectorKind("faster_rcnn.json", "faster_rcnn.detector:RcnnDetector"),
    "detr": DetectorKind("config.json", "detr.detector:DetrDetector"),
}


def find_detector(model: PathOrUrl) -> Weights:
    """The files of `oracle`, of a hub id, or of a model's folder on this machine or on object storage."""
    name = MiningSettings().oracle if model == "oracle" else os.fspath(model)
    could_be_hub_id = name.count("/") == 1 and not Path(name).parent.is_dir()
    if not ("://" in name or could_be_hub_id or Path(name).expanduser().is_dir()):
        raise TrackmineError(f"{name} is not a model folder; give one that `train` or `adapt` wrote, or `oracle`")
    return fetch_weights(name)


def open_detector(weights: Weights, engine: Engine, resolution: Resolution | None = None) -> Detector:
    """Load the detector that a model's files hold."""
    for kind in KINDS.values():
        if (weights.folder / kind.marker).is_file():
            return resolve_name(f"{__package__}.{kind.loader}")(weights, engine, resolution or Resolution())
    raise TrackmineError(f"{weights.version.id} holds no detector; give a folder that `train` or `adapt` wrote")
