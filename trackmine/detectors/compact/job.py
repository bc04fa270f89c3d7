"""Training the compact detector: on the named boxes, and then again with its own findings added."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from trackmine.detectors.compact import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.compact.crops import SIDE, CropSampler
from trackmine.detectors.compact.losses import dense_loss
from trackmine.detectors.compact.network import CompactNetwork
from trackmine.detectors.compact.onnx_export import export_onnx
from trackmine.detectors.compact.self_training import with_findings
from trackmine.detectors.protocol import Detections
from trackmine.errors import TrackmineError
from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.job_folder import JobFolder, write_json
from trackmine.training.runtime.optimising import choose_device, optimise, reduced_precision
from trackmine.training.runtime.validation import (
    MIN_SCORE,
    Prediction,
    class_thresholds,
    predict_held_out,
)

_HEAD_RATE, _BACKBONE_RATE = 30.0, 5.0  # times the learning rate
_SECOND_ROUND = 2  # times the steps
_MOSAIC = 2  # crops along each side of an image
_REMEMBERED_IMAGES = 256


def train(job: JobFolder) -> None:
    training, spec = CompactTraining(job), job.specification
    training.fit("New classes, round 1 of 2", spec.steps, job.training_examples)
    training.fit("New classes, round 2 of 2", _SECOND_ROUND * spec.steps, list(training.with_findings()))
    found = predict_held_out(job, training.predict)
    write_json(job.predictions, [{}, found])
    training.save(class_thresholds(job, found))
    export_onnx(job.model)


class CompactTraining:
    def __init__(self, job: JobFolder) -> None:
        self.job, self.spec = job, job.specification
        self.device = choose_device(self.spec.device)
        self.autocast = reduced_precision(self.device, self.spec.precision)
        self.read = lru_cache(_REMEMBERED_IMAGES)(job.read)
        torch.manual_seed(self.spec.seed)
        try:
            config = json.loads((job.start / "config.json").read_bytes())
            self.backbone = {"architecture": config["architecture"]} | {
                key: config["pretrained_cfg"][key] for key in ("mean", "std")
            }
            self.network = CompactNetwork(self.backbone, len(self.spec.classes))
            tensors = load_file(job.start / "model.safetensors")
            self.network.backbone.load_state_dict({name: tensors[name] for name in self.network.backbone.state_dict()})
        except (KeyError, ValueError, RuntimeError) as error:
            raise TrackmineError(f"--backbone is not one of timm's convolutional networks ({error})") from None
        self.network.to(self.device).to(memory_format=torch.channels_last)

    def fit(self, stage: str, steps: int, examples: Sequence[Example]) -> None:
        network, sampler = self.network, CropSampler(examples, self.spec.classes, self.read)

        def loss_of(random: np.random.Generator) -> Iterator[Tensor]:
            crops = [sampler(random) for _ in range(self.spec.batch * _MOSAIC**2)]
            tiles = torch.tensor(np.stack([crop.pixels for crop in crops]), device=self.device)
            images = tiles.unflatten(0, (-1, _MOSAIC, _MOSAIC)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
            with self.autocast:
                logits, boxes = map(_tiles, network(images.permute(0, 3, 1, 2).float()))
            corners = [(x, y, x, y) for y in range(_MOSAIC) for x in range(_MOSAIC)] * self.spec.batch
            yield dense_loss(logits, boxes - SIDE * torch.tensor(corners, device=self.device)[..., None, None], crops)

        network.train()
        backbone = set(network.backbone.parameters())
        head = [parameter for parameter in network.parameters() if parameter not in backbone]
        groups = [(head, _HEAD_RATE), (list(network.backbone.parameters()), _BACKBONE_RATE)]
        optimise(self.job, stage, steps, groups, loss_of, list(network.buffers()))
        network.eval()

    def with_findings(self) -> Iterator[Example]:
        examples = self.job.training_examples
        for done, example in enumerate(examples, 1):
            yield with_findings(example, self.read, self.detect) if example.from_run else example
            self.job.report("Finding more examples", done, len(examples))

    def detect(self, image: np.ndarray) -> Detections:
        with torch.no_grad(), self.autocast:
            outputs = self.network.detect(torch.tensor(image[None], device=self.device))
        boxes, scores, labels = (output[0].cpu().numpy() for output in outputs)
        return Detections.one_class_each(boxes, scores, labels, self.spec.classes)[scores >= MIN_SCORE]

    def predict(self, example: Example) -> list[Prediction]:
        found = self.detect(image := self.read(example.image))
        boxes = found.boxes / np.tile(image.shape[1::-1], 2)
        return list(zip(found.labels.tolist(), found.scores.tolist(), boxes.tolist(), strict=True))

    def save(self, thresholds: list[float]) -> None:
        folder, spec = self.job.model, self.spec
        folder.mkdir(exist_ok=True)
        save_file(
            {name: each.cpu().contiguous() for name, each in self.network.state_dict().items()}, folder / TENSOR_FILE
        )
        described = {
            "backbone": self.backbone,
            "classes": spec.classes,
            "thresholds": thresholds,
            "pixels": spec.pixels,
        }
        write_json(folder / DESCRIPTION_FILE, described)


def _tiles(grid: Tensor) -> Tensor:
    """From (mosaics, channels, rows, columns) to the same for each crop."""
    parts = grid.unflatten(3, (_MOSAIC, -1)).unflatten(2, (_MOSAIC, -1))
    return parts.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
