"""The last layer of a detector of the DETR family, as an embedding of crops."""

from torch import Tensor

from trackmine.models.graphs.detector import Detector

# A query's weight falls by a factor of e for each tenth of the crop that its box does not cover.
_SHARPNESS = 10.0


class DetectorFeatures(Detector):
    def forward(self, crops: Tensor) -> tuple[Tensor]:  # type: ignore[override]
        """What the classifier is given for the queries whose boxes fill the crop."""
        output = self.model(self.normalise(crops))
        cover = output.pred_boxes[..., 2] * output.pred_boxes[..., 3]
        return (((_SHARPNESS * cover).softmax(dim=1)[..., None] * output.last_hidden_state).sum(dim=1),)
