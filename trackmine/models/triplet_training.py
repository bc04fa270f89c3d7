"""Training the triplet embedding and the similarity networks on a frozen backbone's features."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from trackmine.models.heads import Perceptron, SimilarityNetwork, fit, seeded, tensors_of
from trackmine.models.triplet_model import TRIPLET_WIDTH, Tensors

_CLASSES_IN_BATCH, _CROPS_OF_EACH = 16, 6
_LEARNING_RATE = 1e-3
_MARGIN = 0.3  # between unit vectors

Batches = Callable[[], tuple[Tensor, Tensor]]


def train_heads(features: np.ndarray, classes: np.ndarray, steps: int, seed: int) -> Tensors:
    """All tensors of a trained model, from (n, d) features and the number of each one's class."""
    inputs = torch.tensor(features)
    draw = _balanced_batches(torch.tensor(classes))
    with seeded(seed):
        triplet = Perceptron(inputs, TRIPLET_WIDTH)
        # It starts as a rotation, so that what training does not touch still tells unseen classes apart.
        nn.init.orthogonal_(triplet.shortcut.weight)

        def loss() -> Tensor:
            rows, same = draw()
            return triplet_loss(nn.functional.normalize(triplet(inputs[rows])), same)

        fit(triplet, loss, steps, _LEARNING_RATE)
        with torch.no_grad():
            embedded = nn.functional.normalize(triplet(inputs))
        return {
            **tensors_of(triplet, "triplet."),
            **tensors_of(_train_similarity(inputs, draw, steps), "similarity_of_backbone."),
            **tensors_of(_train_similarity(embedded, draw, steps), "similarity_of_triplet."),
        }


def triplet_loss(embeddings: Tensor, same: Tensor) -> Tensor:
    """The mean hinge of the triplets in a batch that break the margin. `same` (n, n) marks pairs of one class."""
    distances = (2 - 2 * embeddings @ embeddings.T).clamp(min=1e-8).sqrt()
    anchors, positives = (same & ~torch.eye(len(same), dtype=torch.bool)).nonzero(as_tuple=True)
    hinge = (distances[anchors, positives][:, None] - distances[anchors] + _MARGIN).relu() * ~same[anchors]
    return hinge.sum() / (hinge > 0).sum().clamp(min=1)


def _train_similarity(inputs: Tensor, draw: Batches, steps: int) -> SimilarityNetwork:
    network = SimilarityNetwork(inputs)

    def loss() -> Tensor:
        rows, same = draw()
        # Alike pairs are few, and weigh as much in all as the others.
        weight = (~same).sum() / same.sum()
        return nn.functional.binary_cross_entropy_with_logits(network(inputs[rows]), same.float(), pos_weight=weight)

    fit(network, loss, steps, _LEARNING_RATE)
    return network


def _balanced_batches(classes: Tensor) -> Batches:
    members = [(classes == label).nonzero()[:, 0] for label in classes.unique()]

    def draw() -> tuple[Tensor, Tensor]:
        chosen = [members[index] for index in torch.randperm(len(members))[:_CLASSES_IN_BATCH]]
        rows = torch.cat([own[torch.randint(len(own), (_CROPS_OF_EACH,))] for own in chosen])
        return rows, classes[rows][:, None] == classes[rows][None]

    return draw
