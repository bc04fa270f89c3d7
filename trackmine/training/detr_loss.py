"""DETR's set loss, with the sub-selection applied to the queries that match no track."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou

from trackmine.jobs.examples import Example
from trackmine.jobs.folder import Specification
from trackmine.jobs.holding import hold_loss
from trackmine.jobs.subselection import select
from trackmine.training.cyclists import CYCLIST

_L1, _GIOU = 5.0, 2.0  # as in DETR's own loss
_UNMATCHED, _NEW_CLASS = 0.3, 4.0  # the weights of such queries, beside 1 for a track of a known class
# A cyclist is matched to the query that saw its bicycle. On the rider's query, pedestrians would turn into cyclists.
_BICYCLE = 3.0

Answer = tuple[Tensor, Tensor]
"""Each query's logits or probabilities, with "no object" last, and its box as centre and size."""


def set_loss(answer: Answer, before: Answer, example: Example, spec: Specification) -> Tensor:
    """One image's loss, summed over its queries. `answer` has logits.

    `before` has the probabilities and boxes that a query with no label keeps. A query that repeats a matched one is
    a negative, since DETR has no other way to drop it.
    """
    (logits, shapes), (chances_before, shapes_before) = answer, before
    classes, device = spec.classes, logits.device
    new = torch.arange(len(classes), device=device) >= len(spec.kept)
    corners, targets = box_convert(shapes, "cxcywh", "xyxy"), torch.tensor(example.boxes("taught"), device=device)
    labels = torch.tensor([classes.index(label) for label in example.labels("taught")], dtype=torch.long, device=device)

    misfit = _L1 * torch.cdist(shapes, box_convert(targets, "xyxy", "cxcywh"), p=1)
    misfit = misfit + _GIOU * (1 - generalized_box_iou(corners, targets))
    costs = (misfit - logits.softmax(1)[:, labels]).detach().nan_to_num()
    if CYCLIST in spec.new and "bicycle" in classes:
        costs -= _BICYCLE * torch.outer(chances_before[:, classes.index("bicycle")], labels == classes.index(CYCLIST))
    queries, tracks = (torch.tensor(side, device=device) for side in linear_sum_assignment(costs.cpu()))

    selection = select(corners.detach().nan_to_num().cpu().numpy(), example, classes, spec.taught)
    denied, is_new = torch.tensor(selection.denied, device=device), new[labels[tracks]]
    matched = misfit[queries, tracks] - logits.log_softmax(1)[queries, labels[tracks]]
    drift = _L1 * (shapes - shapes_before).abs().sum(1) * (1 - chances_before[:, -1])
    unmatched = (hold_loss(logits, chances_before, denied, new) + drift).index_fill(0, queries, 0)
    return matched @ torch.where(is_new, _NEW_CLASS, 1.0) + _UNMATCHED * unmatched.sum()
