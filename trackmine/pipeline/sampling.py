"""A first look: a share of the shards, spread over all inputs."""

import math

from trackmine.schemas.shards import ShardPlan

_GOLDEN = (math.sqrt(5) - 1) / 2


def sample(plans: list[ShardPlan], share: float) -> list[ShardPlan]:
    """A larger sample holds every smaller one. Each sequence gets one shard before any gets a second."""
    ranked = []
    for number, plan in enumerate(plans):
        order = sorted(range(len(plan.spans)), key=_scattered)
        ranked += [
            (turn / len(order), _scattered(number), plan.spans[index].digest) for turn, index in enumerate(order)
        ]
    chosen = {digest for *_, digest in sorted(ranked)[: math.ceil(round(share * len(ranked), 9))]}
    return [plan.model_copy(update={"spans": [span for span in plan.spans if span.digest in chosen]}) for plan in plans]


def _scattered(index: int) -> float:
    """From 0 to 1, such that the indices under any threshold are evenly spaced."""
    return (0.5 + index * _GOLDEN) % 1
