"""Fine-tuning DETR's decoder on a job's bundle.

The known classes gain from a few gentle steps and lose from more, while a new class needs many. So they are taught one
after the other, and the second stage holds what the first has reached.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from trackmine.detectors.detr.features import FeatureCache
from trackmine.detectors.detr.losses import known_loss, new_loss
from trackmine.detectors.detr.network import Answer, SplitDetr
from trackmine.inference.weights import find_weights
from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.job_folder import JobFolder, Specification, write_json
from trackmine.training.runtime.mosaics import View, close_ups, whole
from trackmine.training.runtime.optimising import choose_device, optimise, reduced_precision
from trackmine.training.runtime.predictions import Prediction, predictions
from trackmine.training.runtime.repeat_factors import MAX_MADE_VIEWS, draw_chances, with_mosaics

_KNOWN_RATE, _NEW_ROW_RATE = 0.5, 20.0  # times the learning rate
_PASSES = 3
_USUAL_BOXES = 5  # an image's loss is divided by this, and not by its own count, which may be 0
_REMEMBERED_VIEWS = 2048  # at about 140 kB each
_DRAWS_A_MOSAIC, _DRAWS_A_CLOSE_UP = 3, 4  # each is encoded once, at the cost of five draws

Loss = Callable[[Answer, Answer, Example, Specification], Tensor]


def train(job: JobFolder) -> None:
    training, spec = DetrTraining(job), job.specification
    if set(spec.taught) - set(spec.new) or any(example.labels("rejected") for example in job.examples):
        training.adapt_known_classes()
    if spec.new:
        training.add_new_classes()
    training.test()
    training.model.save(job.model, spec)


class DetrTraining:
    def __init__(self, job: JobFolder) -> None:
        self.job, self.spec = job, job.specification
        self.device = choose_device(self.spec.device)
        self.autocast = reduced_precision(self.device, self.spec.precision)
        self.start = SplitDetr(find_weights(str(job.start))).to(self.device)
        self.model = self.start.twin()
        self.model.change_classes(self.spec)
        cache = Path(self.spec.feature_cache or job.work / "features")
        self.features = FeatureCache(cache, job.images, self.start, self.autocast)
        # Neighbouring keyframes are alike, so it is enough to mirror every other one.
        self.frames = [whole(each.mirror() if i % 2 else each, job.images) for i, each in enumerate(job.examples)]

    def adapt_known_classes(self) -> None:
        """The mean of a few short passes from one start keeps what they all learn, and loses their noise."""
        learning, originals = self.model.tunable_parameters(), self.start.tunable_parameters()
        chances, losses = draw_chances(self.job.examples), self._losses(self.frames, known_loss)
        steps, ends = -(-self.spec.steps // 2), []
        for number in range(1, _PASSES + 1):
            groups = [([parameter.requires_grad_() for parameter in learning], _KNOWN_RATE)]
            optimise(self.job, f"Known classes, pass {number} of {_PASSES}", steps, groups, chances, losses)
            ends.append([parameter.detach().clone() for parameter in learning])
            for parameter, original in zip(learning, originals, strict=True):
                parameter.requires_grad_(False).copy_(original)
        for parameter, *reached in zip(learning, *ends, strict=True):
            parameter.lerp_(torch.stack(reached).mean(0), 1 - self.spec.step_back)

    def add_new_classes(self) -> None:
        spec, images, ours = self.spec, self.job.images, [each for each in self.job.examples if each.from_run]
        views, chances = with_mosaics(self.frames, draw_chances(self.job.examples), self.job, _DRAWS_A_MOSAIC)
        strange = list(close_ups(ours, images, min(MAX_MADE_VIEWS, -(-spec.steps // _DRAWS_A_CLOSE_UP)), spec.seed))
        losses = self._losses([*views, *strange], new_loss)

        def with_a_close_up(drawn: list[int]) -> Iterator[Tensor]:
            return losses([*drawn, len(views) + sum(drawn) % len(strange)])

        learning = [parameter.requires_grad_() for parameter in self.model.detr.model.decoder.layers.parameters()]
        groups = [(learning, 1.0), (list(self.model.new_rows), _NEW_ROW_RATE)]
        optimise(self.job, "New classes", spec.steps, groups, chances, with_a_close_up)

    def test(self) -> None:
        frames, found = {view.labels.image: view for view in self.frames}, {}
        for done, image in enumerate(self.spec.tested):
            self.job.report("Testing frames", done, len(self.spec.tested))
            found[image] = [
                self._predict(self.start, self.spec.known, frames[image]),
                self._predict(self.model, self.spec.classes, frames[image]),
            ]
        write_json(self.job.predictions, found)

    def _losses(self, views: Sequence[View], loss: Loss) -> Callable[[list[int]], Iterator[Tensor]]:
        """Against the model as it is now."""
        teacher = self.model.twin()
        before = lru_cache(_REMEMBERED_VIEWS)(lambda index: self._answer(teacher, views[index]))

        def losses(drawn: list[int]) -> Iterator[Tensor]:
            by_shape = defaultdict(list)
            for index in drawn:
                grid = self.features[views[index]]
                by_shape[grid.shape].append((index, grid))
            for alike in by_shape.values():
                with self.autocast:
                    answers = iter(self.model(torch.stack([grid for _, grid in alike])))
                each = [loss(next(answers), before(index), views[index].labels, self.spec) for index, _ in alike]
                yield torch.stack(each).sum() / (self.spec.batch * _USUAL_BOXES)

        return losses

    def _answer(self, network: SplitDetr, view: View) -> Answer:
        with torch.no_grad(), self.autocast:
            return network(self.features[view][None])[0]

    def _predict(self, network: SplitDetr, classes: list[str], view: View) -> list[Prediction]:
        answer = self._answer(network, view)
        scores, labels = answer.logits.softmax(1)[:, :-1].max(1)
        boxes = answer.corners
        if view.labels.mirrored:
            boxes = torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], 1)
        return predictions(boxes, scores, [classes[label] for label in labels])
