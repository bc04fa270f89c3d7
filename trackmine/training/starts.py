"""The weights that a job starts from."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trackmine.detectors.detr.detector import class_names
from trackmine.detectors.faster_rcnn.files import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.faster_rcnn.zoo import COCO_CLASSES, ZOO_FILE, convert_zoo_weights
from trackmine.errors import TrackmineError
from trackmine.inference.remote import fetch_weights
from trackmine.inference.weights import Weights, find_weights
from trackmine.schemas.manifest import ModelVersion
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.store.run import Run

_IMAGENET = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}


@dataclass(frozen=True)
class Start:
    version: ModelVersion
    kind: str
    """detr, or Faster R-CNN's architecture."""
    classes: list[str]
    """Empty for a backbone alone."""
    copy_to: Callable[[Path], object]
    """Puts the weights, as safetensors, in a folder."""

    @property
    def placeholders(self) -> set[str]:
        """COCO's list of 91 names, from "N/A" to "toothbrush", holds some that were never labelled, such as window."""
        if self.classes[:1] != ["N/A"] or COCO_CLASSES[-1] not in self.classes:
            return set()
        return set(self.classes[: self.classes.index(COCO_CLASSES[-1])]) - set(COCO_CLASSES)


def detr_start(asked: str | None, runs: Sequence[Run]) -> Start:
    """By default the oracle that the runs were mined with."""
    oracles = {run.manifest.models.get("oracle") for run in runs} - {None}
    if asked is None and len(oracles) > 1:
        raise TrackmineError("the runs were mined with different oracles; say with --weights which to start from")
    if asked is None and (oracle := next(iter(oracles), None)):
        weights = fetch_weights(oracle.id, oracle.revision)
    else:
        weights = fetch_weights(asked or MiningSettings().oracle)
    if not (weights.folder / "config.json").exists() or weights.read_json("config.json").get("model_type") != "detr":
        raise TrackmineError(f"{weights.version.id} is not a plain DETR; give --weights facebook/detr-resnet-50")
    return Start(weights.version, "detr", class_names(weights), partial(_copy_model, weights))


def rcnn_start(asked: str | None) -> Start:
    if asked in _IMAGENET:
        weights = find_weights(_IMAGENET[asked])
        return Start(weights.version, asked, [], partial(_copy_model, weights))
    path = Path(asked or "coco").expanduser()
    if asked in (None, "coco") or path.name == ZOO_FILE:
        copy = partial(convert_zoo_weights, path if path.name == ZOO_FILE else None)
        return Start(ModelVersion(id="detectron2 model zoo", revision=ZOO_FILE), "zoo", COCO_CLASSES, copy)
    if (path / DESCRIPTION_FILE).is_file():
        weights = find_weights(str(path))
        described = weights.read_json(DESCRIPTION_FILE)
        return Start(weights.version, described["architecture"], described["classes"], partial(_copy_model, weights))
    if path.suffix == ".safetensors" and path.is_file():
        with path.open("rb") as file:
            version = ModelVersion(id=str(path.resolve()), revision=hashlib.file_digest(file, "sha1").hexdigest())
        return Start(version, "zoo", COCO_CLASSES, lambda folder: shutil.copyfile(path, folder / TENSOR_FILE))
    raise TrackmineError(
        f"--weights {asked}: give coco, {', '.join(_IMAGENET)}, a Faster R-CNN that `train` wrote, or a .safetensors "
        f"file. No pickle is read but the zoo's {ZOO_FILE}, since a pickle can run code"
    )


def _copy_model(weights: Weights, folder: Path) -> None:
    for file in (*weights.folder.glob("*.json"), *weights.folder.glob("*.safetensors")):
        shutil.copyfile(file, folder / file.name)
