"""Encoder features, computed once for each view of an image and kept on disk."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from torch import Tensor

from trackmine.jobs.examples import Example
from trackmine.training.detr_model import SplitDetr

# A mirrored view is also shrunk, so that boxes which were measured on near objects teach distant ones.
_MIRRORED_SCALE = 0.8


class FeatureCache:
    def __init__(self, folder: Path, images: Path, model: SplitDetr, autocast: torch.autocast) -> None:
        self._folder = folder / model.weights.version.revision[:16]
        self._folder.mkdir(parents=True, exist_ok=True)
        self._images, self._model, self._autocast = images, model, autocast

    def __getitem__(self, view: Example) -> Tensor:
        file = self._folder / f"{Path(view.image).stem}{'-mirrored' * view.mirrored}.safetensors"
        if not file.exists():
            with torch.no_grad(), self._autocast:
                features = self._model.encode(self._pixels(view))
            save_file({"features": features.half().cpu().contiguous()}, draft := file.with_name(uuid4().hex))
            draft.replace(file)
        return load_file(file)["features"].to(self._model.detr.device, torch.float32)

    def _pixels(self, view: Example) -> np.ndarray:
        with Image.open(self._images / view.image) as picture:
            return np.asarray(ImageOps.scale(ImageOps.mirror(picture), _MIRRORED_SCALE) if view.mirrored else picture)
