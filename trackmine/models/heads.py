"""The small networks that are trained on frozen embeddings: the triplet and similarity networks, and ClusterNet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from trackmine.models.triplet_model import TRIPLET_WIDTH, Tensors

_HIDDEN = 256
_PAIR_WIDTH = 64
_DROPOUT = 0.2
_WEIGHT_DECAY = 0.05

_CLASSES_IN_BATCH, _CROPS_OF_EACH = 16, 6
_TRIPLET_RATE = 1e-3
_TRIPLET_MARGIN = 0.3  # between unit vectors

Batches = Callable[[], tuple[Tensor, Tensor]]

_CLUSTERNET_BATCH = 128
_CLUSTERNET_STEPS = 400
_CLUSTERNET_RATE = 2e-3
_DIVERGENCE_MARGIN = 2.0  # nats between the outputs of an unlike pair
# Without this weight on the entropy, a group may spread evenly over spare outputs, and be split by rounding.
_ENTROPY_WEIGHT = 0.05
# Without a similarity network, a pair is alike if its cosine about the mean is over this.
_ALIKE_COSINE = 0.5


class Perceptron(nn.Module):
    """A linear map, plus a correction through one hidden layer. `examples` set the centre and scale of its input."""

    def __init__(self, examples: Tensor, outputs: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(examples.mean(dim=0))
        self.spread = nn.Buffer((examples - self.centre).square().mean().sqrt().clamp(min=1e-12).reshape(1))
        self.dropout = nn.Dropout(_DROPOUT)
        self.hidden = nn.Linear(examples.shape[1], _HIDDEN)
        self.output = nn.Linear(_HIDDEN, outputs)
        self.shortcut = nn.Linear(examples.shape[1], outputs, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.dropout((inputs - self.centre) / self.spread)
        return self.output(self.hidden(inputs).relu()) + self.shortcut(inputs)


class SimilarityNetwork(nn.Module):
    """The paper's similarity prediction network: whether two embeddings show the same class."""

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        self.project = Perceptron(examples, _PAIR_WIDTH)
        self.judge = nn.Sequential(nn.Linear(2 * _PAIR_WIDTH, _PAIR_WIDTH), nn.ReLU(), nn.Linear(_PAIR_WIDTH, 1))

    def forward(self, embeddings: Tensor) -> Tensor:
        """The (n, n) logits of every pair, which do not depend on its order."""
        projected = nn.functional.layer_norm(self.project(embeddings), (_PAIR_WIDTH,))
        first, second = projected[:, None], projected[None]
        return self.judge(torch.cat([(first - second).abs(), first * second], dim=2)).squeeze(2)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Train the same way on any number of cores, and leave the caller's generator and threads as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def fit(network: nn.Module, loss_of_a_batch: Callable[[], Tensor], steps: int, learning_rate: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_of_a_batch().backward()
        optimiser.step()
        schedule.step()
    network.eval()


def tensors_of(network: nn.Module, prefix: str = "") -> Tensors:
    return {name: tensor.contiguous().numpy() for name, tensor in network.state_dict(prefix=prefix).items()}


def train_heads(features: np.ndarray, classes: np.ndarray, steps: int, seed: int) -> Tensors:
    """Train the triplet and similarity networks, on (n, d) features and the number of each one's class."""
    inputs = torch.tensor(features)
    draw = _balanced_batches(torch.tensor(classes))
    with seeded(seed):
        triplet = Perceptron(inputs, TRIPLET_WIDTH)
        # It starts as a rotation, so that what training does not touch still tells unseen classes apart.
        nn.init.orthogonal_(triplet.shortcut.weight)

        def loss() -> Tensor:
            rows, same = draw()
            return triplet_loss(nn.functional.normalize(triplet(inputs[rows])), same)

        fit(triplet, loss, steps, _TRIPLET_RATE)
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
    hinge = (distances[anchors, positives][:, None] - distances[anchors] + _TRIPLET_MARGIN).relu() * ~same[anchors]
    return hinge.sum() / (hinge > 0).sum().clamp(min=1)


def _train_similarity(inputs: Tensor, draw: Batches, steps: int) -> SimilarityNetwork:
    network = SimilarityNetwork(inputs)

    def loss() -> Tensor:
        rows, same = draw()
        # Alike pairs are few, and weigh as much in all as the others.
        weight = (~same).sum() / same.sum()
        return nn.functional.binary_cross_entropy_with_logits(network(inputs[rows]), same.float(), pos_weight=weight)

    fit(network, loss, steps, _TRIPLET_RATE)
    return network


def _balanced_batches(classes: Tensor) -> Batches:
    members = [(classes == label).nonzero()[:, 0] for label in classes.unique()]

    def draw() -> tuple[Tensor, Tensor]:
        chosen = [members[index] for index in torch.randperm(len(members))[:_CLASSES_IN_BATCH]]
        rows = torch.cat([own[torch.randint(len(own), (_CROPS_OF_EACH,))] for own in chosen])
        return rows, classes[rows][:, None] == classes[rows][None]

    return draw


def train_clusternet(embeddings: np.ndarray, outputs: int, similarity: Tensors | None, seed: int) -> Tensors:
    """Train ClusterNet (Hsu, Lv and Kira, 2016), a classifier that learns only from whether pairs of tracks are alike.

    It gives the tensors of a perceptron whose highest output is a track's cluster.
    """
    points = torch.tensor(embeddings)
    with seeded(seed):
        network, judge = Perceptron(points, outputs), SimilarityNetwork(points).eval()
        if similarity is not None:
            judge.load_state_dict({name: torch.tensor(array) for name, array in similarity.items()})

        def loss() -> Tensor:
            batch = points[torch.randperm(len(points))[:_CLUSTERNET_BATCH]]
            with torch.no_grad():
                alike = _near(batch - network.centre) if similarity is None else judge(batch) > 0
            logits = network(batch)
            entropy = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()
            return contrastive_divergence(logits, alike) + _ENTROPY_WEIGHT * entropy

        fit(network, loss, _CLUSTERNET_STEPS, _CLUSTERNET_RATE)
    return tensors_of(network)


def contrastive_divergence(logits: Tensor, alike: Tensor) -> Tensor:
    """KL(p || q) for an alike pair, and its hinge for an unlike one, with p held fixed. Each pair counts both ways."""
    log_q = logits.log_softmax(dim=1)
    log_p = log_q.detach()
    divergence = (log_p.exp() * log_p).sum(dim=1, keepdim=True) - log_p.exp() @ log_q.T
    return torch.where(alike, divergence, (_DIVERGENCE_MARGIN - divergence).relu()).mean()


def _near(offsets: Tensor) -> Tensor:
    units = nn.functional.normalize(offsets)
    return units @ units.T > _ALIKE_COSINE
