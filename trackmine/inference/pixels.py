"""The first step of every image network."""

import torch
from torch import Tensor, nn

from trackmine.inference.weights import Weights

ExampleInputs = tuple[tuple[Tensor, ...], list[tuple[int, ...]]]


class Normalise(nn.Module):
    """From RGB bytes (batch, height, width, 3) to the channels-first input that a model was trained on."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        config = weights.read_json("preprocessor_config.json")
        centred = config.get("do_normalize", True)
        self.mean = nn.Buffer(255 * torch.tensor(config["image_mean"] if centred else [0.0] * 3).view(3, 1, 1))
        self.spread = nn.Buffer(255 * torch.tensor(config["image_std"] if centred else [1.0] * 3).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images.permute(0, 3, 1, 2).float() - self.mean) / self.spread


def example_images(height: int, width: int) -> Tensor:
    return torch.zeros(2, height, width, 3, dtype=torch.uint8)
