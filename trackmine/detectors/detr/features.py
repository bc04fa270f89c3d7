"""Encoder features, computed once for each view and kept on disk."""

from pathlib import Path
from uuid import uuid4

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from trackmine.detectors.detr.network import SplitDetr
from trackmine.sources.digests import digest
from trackmine.training.runtime.mosaics import View


class FeatureCache:
    def __init__(self, folder: Path, images: Path, model: SplitDetr, autocast: torch.autocast) -> None:
        self._folder = folder / model.weights.version.revision[:16]
        self._folder.mkdir(parents=True, exist_ok=True)
        self._images, self._model, self._autocast = images, model, autocast

    def __getitem__(self, view: View) -> Tensor:
        file = self._folder / f"{digest(view.size, view.strips, view.strange)}.safetensors"
        if not file.exists():
            with torch.no_grad(), self._autocast:
                features = self._model.encode(view.pixels(self._images))
            save_file({"features": features.half().cpu().contiguous()}, draft := file.with_name(uuid4().hex))
            draft.replace(file)
        return load_file(file)["features"].to(self._model.detr.device, torch.float32)
