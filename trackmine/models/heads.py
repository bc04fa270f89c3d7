"""The small networks that are trained on embeddings, and the loop that trains them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trackmine.models.triplet_model import Tensors

_HIDDEN = 256
_PAIR_WIDTH = 64
_DROPOUT = 0.2
_WEIGHT_DECAY = 0.05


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
