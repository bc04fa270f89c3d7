import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackmine.pipeline.sampling import sample
from trackmine.schemas.recordings import Sequence, Span
from trackmine.schemas.shards import ShardPlan


def plans_of(lengths):
    sequence = Sequence(name="s", kind="video", uri="s", fingerprint="", camera="", duration=1, expected_frames=1)
    return [
        ShardPlan(
            sequence=sequence,
            spans=[Span(start=i, end=i + 1, overlap=0, expected_frames=1, digest=f"{n} {i}") for i in range(length)],
        )
        for n, length in enumerate(lengths)
    ]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(1, 100), st.integers(1, 100))
def test_a_sample_has_its_share_reaches_every_input_it_can_and_holds_any_smaller_one(lengths, one, other):
    smaller, larger = (sample(plans_of(lengths), percent / 100) for percent in sorted((one, other)))
    assert len(larger) == math.ceil(max(one, other) * sum(lengths) / 100)
    assert len({shard.split()[0] for shard in larger}) == min(len(larger), len(lengths))
    assert smaller <= larger


def test_a_sample_is_spread_along_a_long_recording():
    assert {int(shard.split()[1]) // 200 for shard in sample(plans_of([1000]), 0.02)} == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("length", range(2, 8))
def test_a_sample_of_one_shard_is_never_the_short_end_of_a_recording(length):
    (plan,) = plans_of([length])
    spans = [span.model_copy(update={"expected_frames": 80}) for span in plan.spans[:-1]] + plan.spans[-1:]
    assert sample([plan.model_copy(update={"spans": spans})], 0.01) != {spans[-1].digest}
