"""DETR's set loss, with the sub-selection applied to the queries that match no track.

Each loss is of one image, summed over its queries. `before` is the answer of the model that the stage started from.
"""

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import smooth_l1_loss
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from trackmine.detectors.detr.network import Answer
from trackmine.detectors.faster_rcnn.distillation import hold_loss
from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.job_folder import Specification
from trackmine.training.runtime.subselection import POSITIVE_IOU, select

CYCLIST = "cyclist"
_L1, _GIOU = 5.0, 2.0  # as in DETR's own loss
_UNMATCHED, _NEW_CLASS = 0.3, 3.0  # the weights of such queries, beside 1 for a track of a known class
_NEW_BOX = 2.0  # a query takes a new name long before it takes a new shape
_STATE, _ODDS, _BOX = 10.0, 2.0, 2.0  # of holding a query's state, the log odds of its class, and its box
_EMPTY = 0.05  # how firmly a query that saw nothing is held, beside 1 for one that saw an object
# A cyclist is matched to the query that saw its bicycle. On the rider's query, pedestrians would turn into cyclists.
_BICYCLE, _BICYCLE_FREEDOM = 3.0, 0.97
_SEEN = 0.3  # the chance of a class from which a query has seen one


class _Targets(NamedTuple):
    labels: Tensor
    misfit: Tensor
    """(queries, targets): the box loss."""


def known_loss(answer: Answer, before: Answer, example: Example, spec: Specification) -> Tensor:
    """A query that repeats a matched one is a negative, since DETR has no other way to drop it."""
    example, new = example.teaching(spec.classes[: len(spec.kept)]), _is_new(answer, spec)
    targets, chances = _targets(answer, example, spec), before.logits.softmax(1)
    queries, tracks = _assign(targets.misfit - answer.logits.softmax(1)[:, targets.labels])
    matched = targets.misfit[queries, tracks] - answer.logits.log_softmax(1)[queries, targets.labels[tracks]]
    drift = _drift(answer, before) * chances[:, : len(spec.kept)].sum(1)
    unmatched = hold_loss(answer.logits, chances, _denied(answer, example, spec) & ~new, new) + drift
    return matched.sum() + _UNMATCHED * unmatched.index_fill(0, queries, 0).sum()


def new_loss(answer: Answer, before: Answer, example: Example, spec: Specification) -> Tensor:
    """An ignored query has no loss on a new class's score. It is only kept from forgetting what it saw."""
    denied = _denied(answer, example, spec) & _is_new(answer, spec)
    targets, log_chances = _targets(answer, example.teaching(spec.new), spec), answer.logits.log_softmax(1)
    chances = before.logits.softmax(1)[:, : len(spec.kept)]
    costs, firmness = targets.misfit - log_chances.exp()[:, targets.labels], torch.ones_like(chances[:, 0])
    if CYCLIST in spec.new and {"bicycle", "person"} <= set(known := spec.classes[: len(spec.kept)]):
        bicycle, person = (chances[:, known.index(name)] for name in ("bicycle", "person"))
        rider = ((box_iou(before.corners, before.corners) > 0) * person).max(1).values
        denied[:, spec.classes.index(CYCLIST)] |= (bicycle > _SEEN) & (rider < _SEEN)
        costs = costs - _BICYCLE * torch.outer(bicycle, targets.labels == spec.classes.index(CYCLIST))
        firmness -= _BICYCLE_FREEDOM * bicycle * rider
    queries, tracks = _assign(costs)
    matched = (_NEW_BOX * targets.misfit[queries, tracks] - log_chances[queries, targets.labels[tracks]]).sum()

    denied = (denied | (_repeats(answer) & _is_new(answer, spec))).index_fill(0, queries, False)
    negative = -log_chances.masked_fill(torch.nn.functional.pad(denied, (0, 1)), -torch.inf).logsumexp(1).sum()
    held = keeping_loss(answer, before, spec) @ firmness.index_fill(0, queries, 0)
    return _NEW_CLASS * matched + _UNMATCHED * negative + held


def keeping_loss(answer: Answer, before: Answer, spec: Specification) -> Tensor:
    """For each query, how far it has moved. DETR ranks its sure answers by odds that a divergence would hardly see."""
    chances = before.logits.softmax(1)[:, : len(spec.kept)]
    surest, label = chances.max(1, keepdim=True)
    now, then = (
        (logits.gather(1, label) - logits.scatter(1, label, -torch.inf).logsumexp(1, keepdim=True))
        for logits in (answer.logits, before.logits)
    )
    ranking = (surest.square() * smooth_l1_loss(now, then, reduction="none", beta=0.5))[:, 0]
    state = (answer.states - before.states).square().mean(1) * (_EMPTY + chances.sum(1))
    return _STATE * state + _ODDS * ranking + _BOX * _drift(answer, before) * chances.sum(1)


def _targets(answer: Answer, example: Example, spec: Specification) -> _Targets:
    device, classes = answer.logits.device, spec.classes
    boxes = torch.tensor(example.boxes("taught"), device=device)
    labels = torch.tensor([classes.index(label) for label in example.labels("taught")], dtype=torch.long, device=device)
    misfit = _L1 * torch.cdist(answer.shapes, box_convert(boxes, "xyxy", "cxcywh"), p=1)
    misfit = misfit + _GIOU * (1 - generalized_box_iou(answer.corners, boxes))
    return _Targets(labels, misfit)


def _assign(costs: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = linear_sum_assignment(costs.detach().nan_to_num().cpu())
    return torch.tensor(rows, device=costs.device), torch.tensor(columns, device=costs.device)


def _denied(answer: Answer, example: Example, spec: Specification) -> Tensor:
    selection = select(answer.corners.detach().nan_to_num().cpu().numpy(), example, spec.classes, spec.taught)
    return torch.tensor(selection.denied, device=answer.logits.device)


def _repeats(answer: Answer) -> Tensor:
    """(queries, classes): whether a surer query gives the same box. A missed object keeps its best answer."""
    corners, chances = answer.corners.detach(), answer.logits.detach().softmax(1)[:, :-1]
    return ((box_iou(corners, corners) > POSITIVE_IOU)[..., None] & (chances[None] > chances[:, None])).any(1)


def _is_new(answer: Answer, spec: Specification) -> Tensor:
    return torch.arange(len(spec.classes), device=answer.logits.device) >= len(spec.kept)


def _drift(answer: Answer, before: Answer) -> Tensor:
    return _L1 * (answer.shapes - before.shapes).abs().sum(1)
