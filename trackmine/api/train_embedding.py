"""Train the triplet embedding and the similarity network on a COCO-format data set."""

import json
import os
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from safetensors.numpy import save

from trackmine.discovery.labelled_crops import crop_boxes, read_boxes
from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.inference.apart import call_apart
from trackmine.inference.engine import Engine
from trackmine.inference.remote import fetch_weights
from trackmine.models.embedder import load_embedder
from trackmine.models.triplet_model import CONFIG_FILE, MODEL_TYPE, TENSOR_FILE, is_trained
from trackmine.schemas.settings.discovery import TrainEmbeddingSettings

_CROPS_AT_ONCE = 256


@dataclass(frozen=True)
class TrainingSummary:
    boxes: int
    classes: int


def train_embedding(
    annotations: PathOrUrl, out: PathOrUrl, images: PathOrUrl | None = None, **settings: Any
) -> TrainingSummary:
    """Write a model to the new folder `out`. `images` is by default the folder `images` beside the JSON file."""
    chosen = TrainEmbeddingSettings.parse(settings)
    file, model = Location.of(annotations), Location.of(out)
    if model.names():
        raise TrackmineError(f"{model} is not empty, and a run may depend on what it holds; give a new --out")
    boxes = read_boxes(file, chosen.min_box_side, chosen.boxes_per_class, chosen.seed)
    names = sorted({entry.name for labelled in boxes.values() for entry in labelled})
    if len(names) < 2:
        raise TrackmineError(
            f"{file}: training needs two classes, each with two boxes of {chosen.min_box_side:g} pixels or more"
        )
    folder = file.parent / "images" if images is None else Location.of(images)
    if missing := next((name for name in boxes if not (folder / name).exists()), None):
        raise TrackmineError(f"{folder / missing} is missing; say where the data set's images are with --images")
    backbone = fetch_weights(chosen.backbone)
    if is_trained(backbone):
        raise TrackmineError(f"{chosen.backbone} is itself a trained embedding; give an image backbone or a detector")

    embedder = load_embedder(backbone, Engine.choose(chosen, os.cpu_count() or 1))
    crops, features, classes = crop_boxes(folder, boxes, chosen.views, chosen.seed), [], []
    while batch := list(islice(crops, _CROPS_AT_ONCE)):
        features.append(embedder([crop for crop, _ in batch]))
        classes += [name for _, name in batch]
    numbers = np.unique(classes, return_inverse=True)[1]
    tensors = call_apart("triplet_training:train_heads", np.concatenate(features), numbers, chosen.steps, chosen.seed)

    config = {
        "model_type": MODEL_TYPE,
        "backbone": backbone.version.model_dump(),
        "classes": names,
        "settings": chosen.model_dump(exclude={"backbone", "device"}),
    }
    (model / TENSOR_FILE).write_bytes(save(tensors))
    (model / CONFIG_FILE).write_bytes(json.dumps(config, indent=1).encode())
    return TrainingSummary(len(classes) // chosen.views, len(names))
