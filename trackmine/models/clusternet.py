"""ClusterNet (Hsu, Lv and Kira, 2016): a classifier trained only on whether pairs of tracks are alike."""

import numpy as np
import torch
from torch import Tensor, nn

from trackmine.models.heads import Perceptron, SimilarityNetwork, fit, seeded, tensors_of
from trackmine.models.triplet_model import Tensors

_BATCH = 128
_STEPS = 400
_LEARNING_RATE = 2e-3
_MARGIN = 2.0  # nats between the outputs of an unlike pair
# Without this weight on the entropy, a group may spread evenly over spare outputs, and be split by rounding.
_DECISIVENESS = 0.05
# Without a similarity network, a pair is alike if its cosine about the mean is over this.
_ALIKE_COSINE = 0.5


def train_clusternet(embeddings: np.ndarray, outputs: int, similarity: Tensors | None, seed: int) -> Tensors:
    """The tensors of a perceptron whose highest output is a track's cluster."""
    points = torch.tensor(embeddings)
    with seeded(seed):
        network, judge = Perceptron(points, outputs), SimilarityNetwork(points).eval()
        if similarity is not None:
            judge.load_state_dict({name: torch.tensor(array) for name, array in similarity.items()})

        def loss() -> Tensor:
            batch = points[torch.randperm(len(points))[:_BATCH]]
            with torch.no_grad():
                alike = _near(batch - network.centre) if similarity is None else judge(batch) > 0
            logits = network(batch)
            entropy = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()
            return contrastive_divergence(logits, alike) + _DECISIVENESS * entropy

        fit(network, loss, _STEPS, _LEARNING_RATE)
    return tensors_of(network)


def contrastive_divergence(logits: Tensor, alike: Tensor) -> Tensor:
    """KL(p || q) for an alike pair, and its hinge for an unlike one, with p held fixed. Each pair counts both ways."""
    log_q = logits.log_softmax(dim=1)
    log_p = log_q.detach()
    divergence = (log_p.exp() * log_p).sum(dim=1, keepdim=True) - log_p.exp() @ log_q.T
    return torch.where(alike, divergence, (_MARGIN - divergence).relu()).mean()


def _near(offsets: Tensor) -> Tensor:
    units = nn.functional.normalize(offsets)
    return units @ units.T > _ALIKE_COSINE
