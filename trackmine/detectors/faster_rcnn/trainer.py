"""What `train` needs to know of Faster R-CNN."""

import hashlib
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from trackmine.detectors.faster_rcnn import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.faster_rcnn.detector import detectron2_command
from trackmine.detectors.faster_rcnn.zoo import COCO_CLASSES, ZOO_FILE, convert_zoo_weights
from trackmine.detectors.trainer import Start, Trainer, copy_files
from trackmine.errors import TrackmineError
from trackmine.inference.weights import fetch_weights
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.settings.training import TrainingSettings

_IMAGENET = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}


def _start(settings: TrainingSettings, _: Sequence[ModelVersion]) -> Start:
    asked = settings.weights or "coco"
    if asked in _IMAGENET:
        weights = fetch_weights(_IMAGENET[asked])
        return Start(weights.version, asked, [], partial(copy_files, weights, [TENSOR_FILE]))
    path = Path(asked).expanduser()
    if asked == "coco" or path.name == ZOO_FILE:
        copy = partial(convert_zoo_weights, path if path.name == ZOO_FILE else None)
        return Start(ModelVersion(id="detectron2 model zoo", revision=ZOO_FILE), "zoo", COCO_CLASSES, copy)
    if "://" in asked or (path / DESCRIPTION_FILE).is_file():
        weights = fetch_weights(asked)
        described = weights.read_json(DESCRIPTION_FILE)
        copy = partial(copy_files, weights, [TENSOR_FILE])
        return Start(weights.version, described["architecture"], described["classes"], copy)
    if path.suffix == ".safetensors" and path.is_file():
        with path.open("rb") as file:
            version = ModelVersion(id=str(path.resolve()), revision=hashlib.file_digest(file, "sha1").hexdigest())
        return Start(version, "zoo", COCO_CLASSES, lambda folder: shutil.copyfile(path, folder / TENSOR_FILE))
    raise TrackmineError(
        f"--weights {asked}: give coco, {', '.join(_IMAGENET)}, a Faster R-CNN that `train` wrote, or a .safetensors "
        f"file. No pickle is read but the zoo's {ZOO_FILE}, since a pickle can run code"
    )


TRAINER = Trainer((TENSOR_FILE, DESCRIPTION_FILE), _start, lambda job: detectron2_command("train", str(job)))
