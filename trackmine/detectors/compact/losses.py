"""Quality focal loss on a centre heat map, and GIoU on the boxes, as in TTFNet (Liu et al., 2020)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import box_area, generalized_box_iou_loss

from trackmine.detectors.compact.crops import SIDE, TrainingCrop
from trackmine.detectors.compact.network import STRIDE
from trackmine.geometry.boxes import Boxes, areas, centres, iou, iou_matrix, sizes

_SPREAD = 0.12  # a peak's standard deviation, as a share of the box's side
_MIN_SPREAD = 0.5 * STRIDE
_MIN_HEAT = 0.1  # from which a cell learns the box
_SAME_IOU = 0.35  # a cell whose own box overlaps an annotation this much is about that annotation
_EDGE = 2  # pixels
_FOUND_WEIGHT = 0.25  # of the model's own boxes, which would otherwise shrink from round to round


@dataclass(frozen=True)
class LossWeights:
    box: float
    cut: float
    """Of the share of a box that is cut off: where an edge is unclear, the box should hold the object."""
    overlap: float
    """The share of a cell's heat that depends on its own box's IoU, so that a tight box outranks a loose one."""
    truncated: float
    """A factor on the heat of an object that the image's edge cuts, whose true extent is not seen."""


MINED_LABELS, ORACLE_LABELS = LossWeights(5.0, 0.6, 0.6, 1.0), LossWeights(6.0, 0.4, 0.7, 0.75)


def dense_loss(logits: Tensor, boxes: Tensor, crops: list[TrainingCrop], weighting: LossWeights) -> Tensor:
    """From each crop's logits (crops, classes, rows, columns) and boxes (crops, 4, rows, columns) in its own pixels."""
    predicted = boxes.detach().permute(0, 2, 3, 1).cpu().numpy()
    rows = [dense_targets(crop, own, weighting) for crop, own in zip(crops, predicted, strict=True)]
    targets = zip(*rows, strict=True)
    heat, counted, true_boxes, weights = (torch.tensor(np.stack(each), device=logits.device) for each in targets)
    focal = binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).square()
    near = weights > 0
    ours, true = boxes.permute(0, 2, 3, 1)[near], true_boxes[near]
    held = (torch.minimum(ours[:, 2:], true[:, 2:]) - torch.maximum(ours[:, :2], true[:, :2])).relu().prod(1)
    box_loss = (generalized_box_iou_loss(ours, true) + weighting.cut * (1 - held / box_area(true))) @ weights[near]
    return ((focal * counted).sum() + weighting.box * box_loss) / len(crops)


def dense_targets(
    crop: TrainingCrop, predicted: Boxes, weighting: LossWeights
) -> tuple[np.ndarray, np.ndarray, Boxes, np.ndarray]:
    """Each cell's heat and whether it counts, by class; then its true box, and that box's weight.

    A cell counts on a positive, on known background, and where its own box, in `predicted`, is a negative's. An object
    that nobody named is none of these, so it is never a negative.
    """
    heat, counted = np.zeros(crop.background.shape, np.float32), crop.background.copy()
    true_boxes, weights = np.zeros(predicted.shape, np.float32), np.zeros(predicted.shape[:2], np.float32)
    for role in ("negative", "ignored"):
        rows = crop.roles == role
        for label, overlaps in zip(
            crop.labels[rows], iou_matrix(crop.boxes[rows], predicted.reshape(-1, 4)), strict=True
        ):
            counted[label, overlaps.reshape(weights.shape) >= _SAME_IOU] = role == "negative"
    cells = (np.arange(len(weights)) + 0.5) * STRIDE
    positives = np.flatnonzero(crop.certainties)
    for row in positives[np.argsort(-areas(crop.boxes[positives]))]:
        box, certainty = crop.boxes[row], float(crop.certainties[row])
        x, y = np.exp(
            -0.5 * ((cells - centres(box)[:, None]) / np.maximum(_SPREAD * sizes(box), _MIN_SPREAD)[:, None]) ** 2
        )
        peak = np.outer(y / y.max(), x / x.max())
        quality = certainty * (1 - weighting.overlap * (1 - iou(box, predicted)))
        if box.min() < _EDGE or box.max() > SIDE - _EDGE:
            quality *= weighting.truncated
        heat[crop.labels[row]] = np.maximum(heat[crop.labels[row]], peak * quality)
        near, weight = peak >= _MIN_HEAT, certainty * (_FOUND_WEIGHT if crop.roles[row] == "found" else 1)
        counted[:, near], true_boxes[near], weights[near] = True, box, peak[near] / peak[near].sum() * weight
    return heat, counted, true_boxes, weights
