"""Chooses a share of the shards, spread over all inputs, for a first look and a projection of the rest."""

import math

from trackmine.schemas.recordings import Span
from trackmine.schemas.shards import ShardPlan

_GOLDEN = (math.sqrt(5) - 1) / 2


def sample(plans: list[ShardPlan], share: float) -> set[str]:
    """Give the ids of the sample's shards.

    A larger sample holds every smaller one. Each sequence gets one shard before any gets a second.
    """
    ranked = [
        (turn / len(plan.spans), _scattered(number), span.digest)
        for number, plan in enumerate(plans)
        for turn, span in enumerate(_in_sampling_order(plan.spans))
    ]
    return {digest for *_, digest in sorted(ranked)[: math.ceil(round(share * len(ranked), 9))]}


def _in_sampling_order(spans: list[Span]) -> list[Span]:
    """Scatter the spans. A short one comes last: its overlap and its one keyframe would inflate the cost of a frame."""
    usual = max((span.expected_frames for span in spans), default=0)
    order = sorted(
        range(len(spans)), key=lambda index: (spans[index].expected_frames < 0.75 * usual, _scattered(index))
    )
    return [spans[index] for index in order]


def _scattered(index: int) -> float:
    """Map an index into 0 to 1, such that the indices under any threshold are evenly spaced."""
    return (0.5 + index * _GOLDEN) % 1
