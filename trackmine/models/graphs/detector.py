"""A detector of the DETR family."""

from torch import Tensor, nn
from transformers import AutoModelForObjectDetection

from trackmine.models.graphs.pixels import Example, Normalise, example_images
from trackmine.models.weights import Weights


class Detector(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.normalise = Normalise(weights)
        self.model = weights.load(AutoModelForObjectDetection)
        self.size = weights.read_json("preprocessor_config.json").get("size")

    def example(self) -> Example:
        if isinstance(self.size, dict) and "height" in self.size:
            return (example_images(self.size["height"], self.size["width"]),), [(0,)]
        return (example_images(416, 640),), [(0, 1, 2)]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's class logits, and its box as centre and size in shares of the image."""
        output = self.model(self.normalise(images))
        return output.logits, output.pred_boxes
