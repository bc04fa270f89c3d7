import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recordings import panning, write_images
from tests.sources.reading import only
from trackmine.sources.read import read_span
from trackmine.sources.spans import plan_spans

COUNTS = (1, 2, 9, 30, 41)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {count: write_images(tmp_path_factory.mktemp("frames"), panning(count, (8, 8))) for count in COUNTS}


@given(
    count=st.sampled_from(COUNTS),
    fps=st.sampled_from(["0.5", "7", "10", "29.97", "60"]),
    tenths=st.integers(1, 40),
    overlap=st.floats(0, 1),
)
def test_equal_spans_own_every_frame_once_and_read_their_overlap(folders, count, fps, tenths, overlap):
    sequence = only(folders[count], fps=float(fps))
    spans = plan_spans(sequence, tenths / 10, overlap)
    length = sequence.duration / math.ceil(count / Fraction(fps) / Fraction(tenths, 10))
    owned = []
    for span in spans:
        end = span.end or sequence.duration
        frames = list(read_span(sequence, span))
        own = [frame.number for frame in frames if span.owns(frame.time)]
        assert end - span.start == pytest.approx(length, abs=1e-5)
        assert len(own) == span.expected_frames > 0
        inside = {n: min(n / float(fps) - span.start, end - n / float(fps)) + overlap for n in range(count)}
        assert all(inside[frame.number] > -1e-5 for frame in frames)
        assert {n for n in inside if inside[n] > 1e-5} <= {frame.number for frame in frames}
        owned += own
    assert owned == list(range(count))
    assert len({span.digest for span in spans}) == len(spans)
