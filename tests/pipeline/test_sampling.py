import math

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
    count = sum(len(plan.spans) for plan in larger)
    assert count == math.ceil(max(one, other) * sum(lengths) / 100)
    assert sum(bool(plan.spans) for plan in larger) == min(count, len(lengths))
    assert all(set(few.spans) <= set(many.spans) for few, many in zip(smaller, larger, strict=True))


def test_a_sample_is_spread_along_a_long_recording():
    (plan,) = sample(plans_of([1000]), 0.02)
    assert {int(span.start // 200) for span in plan.spans} == {0, 1, 2, 3, 4}
