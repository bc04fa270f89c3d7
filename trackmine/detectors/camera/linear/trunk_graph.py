"""The middle layers of a small `timm` classifier."""

from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from trackmine.errors import TrackmineError
from trackmine.inference.pixels import ExampleInputs, example_images
from trackmine.inference.weights import Weights

STRIDES = (8, 16)


class TrunkGraph(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        config = weights.read_json("config.json")
        try:
            self.mean, self.spread = (
                nn.Buffer(255 * torch.tensor(config["pretrained_cfg"][name]).view(3, 1, 1)) for name in ("mean", "std")
            )
            whole: Any = timm.create_model(config["architecture"], features_only=True)
            layers = [whole.feature_info.reduction().index(stride) for stride in STRIDES]
            self.model = timm.create_model(config["architecture"], features_only=True, out_indices=layers)
            missing = self.model.load_state_dict(load_file(weights.folder / "model.safetensors"), strict=False)[0]
            if missing:
                raise KeyError(missing[0])
        except (KeyError, ValueError, RuntimeError, OSError) as error:
            raise TrackmineError(
                f"cannot use {weights.version.id} as a backbone ({error}); give one of timm's ResNets"
            ) from None

    def example(self) -> ExampleInputs:
        return (example_images(224, 320),), [(0, 1, 2)]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """A map for each stride, as (batch, rows, columns, channels)."""
        maps = self.model((images.permute(0, 3, 1, 2).float() - self.mean) / self.spread)
        return tuple(layer.permute(0, 2, 3, 1) for layer in maps)
