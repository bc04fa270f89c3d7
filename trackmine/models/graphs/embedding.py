"""A self-supervised image backbone, as an embedding of crops."""

from torch import Tensor, nn
from transformers import AutoModel

from trackmine.models.graphs.pixels import Example, Normalise, example_images
from trackmine.models.weights import Weights


class PooledBackbone(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.normalise = Normalise(weights)
        self.model = weights.load(AutoModel)

    def example(self) -> Example:
        return (example_images(112, 112),), [(0, 1, 2)]

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        return (self.model(self.normalise(crops)).pooler_output.flatten(1),)


class PatchBackbone(PooledBackbone):
    def forward(self, crops: Tensor) -> tuple[Tensor]:
        """A vision transformer's tokens, of which the last are its patches, row by row."""
        return (self.model(self.normalise(crops)).last_hidden_state,)
