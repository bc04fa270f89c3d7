"""Fine-tuning DETR's decoder on a job's bundle."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import box_convert

from trackmine.jobs.examples import Example
from trackmine.jobs.folder import JobFolder, write_json
from trackmine.jobs.optimising import choose_device, optimise, reduced_precision
from trackmine.jobs.predictions import Prediction, predictions
from trackmine.models.weights import find_weights
from trackmine.training.detr_features import FeatureCache
from trackmine.training.detr_loss import Answer, set_loss
from trackmine.training.detr_model import SplitDetr

_NEW_CLASS_RATE = 20.0  # times the learning rate
_USUAL_BOXES = 5  # an image's loss is divided by this, and not by its own count, which may be 0
_REMEMBERED_VIEWS = 4096  # at about 40 kB each


def train(job: JobFolder) -> None:
    training = DetrTraining(job)
    training.tune_decoder()
    training.test()
    training.model.save(job.model, job.specification)


class DetrTraining:
    def __init__(self, job: JobFolder) -> None:
        self.job, self.spec = job, job.specification
        self.device = choose_device(self.spec.device)
        self.autocast = reduced_precision(self.device, self.spec.precision)
        self.start = SplitDetr(find_weights(str(job.start))).to(self.device)
        frozen = self.start.detr.model.backbone, self.start.detr.model.encoder
        self.model = copy.deepcopy(self.start, {id(part): part for part in frozen})
        self.model.change_classes(self.spec)
        cache = Path(self.spec.feature_cache or job.work / "features")
        self.features = FeatureCache(cache, job.images, self.start, self.autocast)
        self.views = [*job.examples, *(example.mirror() for example in job.examples if example.from_run)]

    def tune_decoder(self) -> None:
        @lru_cache(_REMEMBERED_VIEWS)
        def before(index: int) -> Answer:
            chances, shapes = self._answer(self.start, self.views[index])
            kept = torch.nn.functional.pad(chances[:, self.spec.kept], (0, len(self.spec.new)))
            return torch.cat([kept, 1 - kept.sum(1, keepdim=True)], 1), shapes

        def losses(drawn: list[int]) -> Iterator[Tensor]:
            by_shape = defaultdict(list)
            for index in drawn:
                grid = self.features[self.views[index]]
                by_shape[grid.shape].append((index, grid))
            for alike in by_shape.values():
                with self.autocast:
                    answers = zip(*self.model(torch.stack([grid for _, grid in alike])), strict=True)
                each = [set_loss(next(answers), before(index), self.views[index], self.spec) for index, _ in alike]
                yield torch.stack(each).sum() / (len(drawn) * _USUAL_BOXES)

        learning = [parameter.requires_grad_() for parameter in self.model.tunable_parameters()]
        groups = [(learning, 1.0), (list(self.model.new_rows), _NEW_CLASS_RATE)]
        optimise(self.job, groups, self.views, losses)
        for tuned, original in zip(learning, self.start.tunable_parameters(), strict=True):
            tuned.requires_grad_(False).lerp_(original, self.spec.step_back)

    def test(self) -> None:
        by_image, found = {example.image: example for example in self.job.examples}, {}
        for done, image in enumerate(self.spec.tested):
            self.job.report("Testing frames", done, len(self.spec.tested))
            found[image] = [
                self._predict(self.start, self.spec.known, by_image[image]),
                self._predict(self.model, self.spec.classes, by_image[image]),
            ]
        write_json(self.job.predictions, found)

    def _answer(self, network: SplitDetr, view: Example) -> Answer:
        with torch.no_grad(), self.autocast:
            logits, shapes = network(self.features[view][None])
        return logits[0].softmax(1), shapes[0]

    def _predict(self, network: SplitDetr, classes: list[str], view: Example) -> list[Prediction]:
        chances, shapes = self._answer(network, view)
        scores, labels = chances[:, :-1].max(1)
        return predictions(box_convert(shapes, "cxcywh", "xyxy"), scores, [classes[label] for label in labels])
