"""The torch modules behind the embedders. They are imported only to convert one, or to run it on a GPU."""

from torch import Tensor, nn
from transformers import AutoModel

from trackmine.inference.pixels import ExampleInputs, Normalise, example_images
from trackmine.inference.weights import Weights


class PooledBackbone(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.normalise = Normalise(weights)
        self.model = weights.load(AutoModel)

    def example(self) -> ExampleInputs:
        return (example_images(112, 112),), [(0, 1, 2)]

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        return (self.model(self.normalise(crops)).pooler_output.flatten(1),)


class PatchBackbone(PooledBackbone):
    def forward(self, crops: Tensor) -> tuple[Tensor]:
        """A vision transformer's tokens, of which the last are its patches, row by row."""
        return (self.model(self.normalise(crops)).last_hidden_state,)
