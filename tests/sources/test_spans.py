import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recordings import panning, write_images, write_video
from tests.sources.reading import only, through_spans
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
def test_spans_on_the_grid_own_every_frame_once_and_read_their_overlap(folders, count, fps, tenths, overlap):
    sequence = only(folders[count], fps=float(fps))
    spans = plan_spans(sequence, tenths / 10, overlap)
    owned = []
    for span in spans:
        end = span.end or sequence.duration
        frames = list(read_span(sequence, span))
        own = [frame.number for frame in frames if span.owns(frame.time)]
        length = tenths / 10 * sequence.slowdown
        assert span.start / length == pytest.approx(round(span.start / length), abs=1e-4)
        assert span.end is None or span.end - span.start == pytest.approx(length, abs=1e-5)
        assert len(own) == span.expected_frames > 0
        inside = {n: min(n / float(fps) - span.start, end - n / float(fps)) + span.overlap for n in range(count)}
        assert all(inside[frame.number] > -1e-5 for frame in frames)
        assert {n for n in inside if inside[n] > 1e-5} <= {frame.number for frame in frames}
        owned += own
    assert owned == list(range(count))
    assert len({span.digest for span in spans}) == len(spans)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    ("times", "spans", "slowdown"),
    [
        ([0, 3600, 7200], 1, 18_000),
        ([5 * step for step in range(12)], 1, 25),
        ([hour * 3600 + 1 + step / 10 for hour in range(3) for step in range(10)], 3, 1),
    ],
    ids=["hourly", "time-lapse", "bursts"],
)
def test_shards_follow_the_frames_and_not_the_clock(tmp_path, name, times, spans, slowdown):
    sequence = only(write_video(tmp_path / name, panning(len(times)), times=times))
    planned = plan_spans(sequence, 8, 1)
    assert (len(planned), sequence.slowdown) == (spans, slowdown)
    assert sum(span.expected_frames for span in planned) == len(times)
    frames, problems = through_spans(sequence, 8, 1)
    assert ([frame.time + times[0] for frame in frames], problems) == (pytest.approx(times), [])


@pytest.mark.parametrize(("fps", "slowdown"), [(10, 1), (2, 1), (1, 5), (0.1, 50)])
def test_a_slow_folder_is_a_time_lapse(folders, fps, slowdown):
    assert only(folders[9], fps=fps).slowdown == slowdown
