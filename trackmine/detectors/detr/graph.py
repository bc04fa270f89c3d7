"""A `transformers` detector of the DETR family, as a torch module."""

import torch
from torch import Tensor, nn
from transformers import AutoModelForObjectDetection

from trackmine.inference.pixels import ExampleInputs, Normalise, example_images
from trackmine.inference.weights import Weights

# A query's weight falls by a factor of e for each tenth of the crop that its box does not cover.
_SHARPNESS = 10.0


class DetrGraph(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.normalise = Normalise(weights)
        self.model = weights.load(AutoModelForObjectDetection)
        size = weights.read_json("preprocessor_config.json").get("size")
        self.size = (size["height"], size["width"]) if isinstance(size, dict) and size.get("height") else None

    def example(self) -> ExampleInputs:
        """One image, since RT-DETR and D-FINE fix the length of their batch, and a CPU gains nothing from more."""
        return (example_images(*(self.size or (416, 640)))[:1],), [() if self.size else (1, 2)]

    def trial(self) -> tuple[Tensor] | None:
        """Noise at another size, for any model but the plain DETR, whose conversion is known to hold."""
        if self.model.config.model_type == "detr":
            return None
        shape = (1, *(self.size or (330, 250)), 3)
        return (torch.randint(256, shape, generator=torch.Generator().manual_seed(0), dtype=torch.uint8),)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Give each query's class logits, and its box as centre and size in shares of the image."""
        output = self.model(self.normalise(images))
        return output.logits, output.pred_boxes


class DetectorFeatures(DetrGraph):
    """The detector's last layer, as an embedding of crops."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.size = None  # crops have a size of their own

    def forward(self, crops: Tensor) -> tuple[Tensor]:  # type: ignore[override]
        """Pool what the classifier is given for the queries whose boxes fill the crop."""
        output = self.model(self.normalise(crops))
        cover = output.pred_boxes[..., 2] * output.pred_boxes[..., 3]
        return (((_SHARPNESS * cover).softmax(dim=1)[..., None] * output.last_hidden_state).sum(dim=1),)
