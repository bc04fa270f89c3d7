"""A detector of the DETR family."""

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
        self.size = weights.read_json("preprocessor_config.json").get("size")

    def example(self) -> ExampleInputs:
        if isinstance(self.size, dict) and "height" in self.size:
            return (example_images(self.size["height"], self.size["width"]),), [(0,)]
        return (example_images(416, 640),), [(0, 1, 2)]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's class logits, and its box as centre and size in shares of the image."""
        output = self.model(self.normalise(images))
        return output.logits, output.pred_boxes


class DetectorFeatures(DetrGraph):
    """The detector's last layer, as an embedding of crops."""

    def forward(self, crops: Tensor) -> tuple[Tensor]:  # type: ignore[override]
        """What the classifier is given for the queries whose boxes fill the crop."""
        output = self.model(self.normalise(crops))
        cover = output.pred_boxes[..., 2] * output.pred_boxes[..., 3]
        return (((_SHARPNESS * cover).softmax(dim=1)[..., None] * output.last_hidden_state).sum(dim=1),)
