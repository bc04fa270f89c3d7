"""Running a `transformers` detector of the DETR family."""

from collections.abc import Sequence

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections, Resolution
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import clip
from trackmine.geometry.sizes import DETECTOR_SIDES, InputSize, detector_size
from trackmine.inference.engine import Arrays, Engine, Int8, Network
from trackmine.inference.weights import TRANSFORMERS_FILES, Weights

# A softmax drives a query to one class or to "no object". Sigmoids trained with a focal loss stay far lower.
SOFTMAX_THRESHOLD, SIGMOID_THRESHOLD = 0.95, 0.5
_SOFTMAX_MODELS = ("detr", "table-transformer", "yolos")
_HYBRID_MODELS, _HYBRID_STRIDE = ("rt_detr", "rt_detr_v2", "d_fine"), 32  # their levels must halve exactly
_SIDES = ("width", "height")


def class_names(weights: Weights) -> list[str]:
    names = weights.read_json("config.json").get("id2label")
    if not names:
        raise TrackmineError(f"the model {weights.version.id} is not a detector: its config.json names no classes")
    return [names[key] for key in sorted(names, key=int)]


class DetrDetector:
    """Gives a box for every query. Frames are fitted to the sides that the model was trained at."""

    def __init__(self, weights: Weights, engine: Engine, resolution: Resolution) -> None:
        self.classes = class_names(weights)
        config = weights.read_json("config.json")
        self._has_softmax = config.get("model_type") in _SOFTMAX_MODELS
        self.thresholds = np.full(len(self.classes), SOFTMAX_THRESHOLD if self._has_softmax else SIGMOID_THRESHOLD)
        self._resolution = resolution
        self._sides = config.get("trackmine_sides", DETECTOR_SIDES)
        processor = weights.read_json("preprocessor_config.json")
        self._size = processor["size"] if isinstance(processor.get("size"), dict) else {}
        is_padded = processor.get("do_pad") and "trackmine_sides" not in config  # `train` does not pad
        self._padded = processor.get("pad_size") if is_padded else None
        self.takes_any_size = not (self._padded or self._size.get("height") or self._size.get("max_height"))
        self._stride = _HYBRID_STRIDE if config.get("model_type") in _HYBRID_MODELS else 1
        graph = "detectors.detr.padded_graph:PaddedGraph" if self._padded else "detectors.detr.graph:DetrGraph"
        is_measured = config.get("model_type") == "detr" and not self._padded
        int8 = Int8("Convolution") if is_measured else None
        self._network = Network(graph, weights, engine, reads=TRANSFORMERS_FILES, int8=int8)
        self.batch = self._network.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        height, width = images[0].shape[:2]
        size = self._input_size(width, height)
        shrinks = size[0] < width
        resized = [
            cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC) for image in images
        ]
        logits, shapes = self._predict(np.stack(resized))
        if self._has_softmax:  # the last logit is "no object"
            odds = np.exp(logits - logits.max(-1, keepdims=True))
            probabilities = odds[..., :-1] / odds.sum(-1, keepdims=True)
            objectness = probabilities.sum(-1).clip(max=1)
        else:
            probabilities = np.exp(-np.logaddexp(0, -logits[..., : len(self.classes)]))
            objectness = probabilities.max(-1)
        corners = np.concatenate([shapes[..., :2] - shapes[..., 2:] / 2, shapes[..., :2] + shapes[..., 2:] / 2], -1)
        boxes = clip(corners * (width, height, width, height), width, height)
        return [Detections(*each, self.classes) for each in zip(boxes, probabilities, objectness, strict=True)]

    def _predict(self, images: np.ndarray) -> Arrays:
        """Give each query's logits, and its box as centre and size in shares of the image without any padding."""
        if not self._padded:
            return self._network(images)
        (_, height, width, _), down, across = images.shape, self._padded["height"], self._padded["width"]
        padding = [(0, 0), (0, down - height), (0, across - width)]
        mask = np.pad(np.ones(images.shape[:3], np.float32), padding)
        logits, shapes = self._network(np.pad(images, [*padding, (0, 0)]), mask)
        return logits, shapes * np.tile((across / width, down / height), 2)

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        if self._size.get("height"):
            return self._size["width"], self._size["height"]
        if self._padded:
            across, down = (min(self._size.get(f"max_{side}") or np.inf, self._padded[side]) for side in _SIDES)
            scale = min(across / width, down / height)
            return max(1, int(width * scale)), max(1, int(height * scale))
        if self._size.get("max_height"):
            scale = min(self._size["max_width"] / width, self._size["max_height"] / height)
            size = int(width * scale), int(height * scale)
        elif self._resolution.pixels is None:
            size = detector_size(width, height, self._sides, self._resolution.enlarge)
        else:
            size = InputSize(pixels=self._resolution.pixels)(width, height)
        across, down = (max(32, self._stride * round(side / self._stride)) for side in size)
        return across, down
