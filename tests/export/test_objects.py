"""Which detections are objects, and which of a run's tracks get them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackmine.autolabelling.matching import match_objects
from trackmine.autolabelling.objects import (
    FoundObject,
    SequenceClock,
    found_object,
    trusted_detections,
    visible_stretches,
)
from trackmine.autolabelling.stored_tracks import StoredTrack
from trackmine.geometry.box_tracks import BoxTrack
from trackmine.geometry.boxes import iou


def path(frames, lanes, scores=0.9):
    boxes = [(4 * frame, 50 * lane, 4 * frame + 10, 50 * lane + 10) for frame, lane in zip(frames, lanes, strict=True)]
    return BoxTrack.of(frames, boxes, True, scores)


def stored(name, boxes, shown, track_id="t", is_kept=False, deleted=()):
    return StoredTrack(track_id, None, name, is_kept, False, [], shown, boxes, np.array(deleted, int))


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.3, 0.9, 0, 0.8, 0.7], [0, 1, 2, 3, 4]),  # a weak detection and a missed frame, within an object
        ([0.3, 0.6, 0.3, 0.4, 0.3], []),
        ([0, 0.6, 0], []),  # a flicker
        ([0, 0.8, 0], [1]),
        ([0.7, 0.7, 0.7, *[0.26] * 8, 0.8], [0, 1, 2, 11]),  # a long weak stretch is not bridged
    ],
)
def test_tracks_fill_gaps_and_drop_flickers(scores, expected):
    frames, scores = np.arange(len(scores)), np.array(scores)
    detections = path(frames, [0] * len(frames), scores)[scores > 0]
    trusted = detections[trusted_detections(detections, 0.5, checked=frames)]
    found = found_object("cone", trusted, trusted.frames / 5, SequenceClock(frames, frames / 5, frames / 5))
    assert (found.track.boxes[:, 0].tolist() if found else []) == [4 * frame for frame in expected]


def test_a_lone_detection_with_no_look_beside_it_needs_only_the_threshold():
    assert [trusted_detections(path([3], [0], score), 0.5, checked=()).item() for score in (0.4, 0.6)] == [False, True]


def test_what_follows_an_occlusion_must_earn_its_own_trust():
    frames = [*range(10), 20, 21, 30]
    detections, looks = path(frames, [0] * 13, [*[0.9] * 10, 0.3, 0.3, 0.6]), range(40)
    times = {frame: frame / 10 for frame in looks}
    stretches = visible_stretches(detections, times, {frame: frame - 1 for frame in looks})
    trusted = [each[trusted_detections(each, 0.5, checked=looks)].frames.tolist() for each in stretches]
    assert trusted == [list(range(10)), [], []]
    assert len(visible_stretches(detections, times, dict(zip(frames[1:], frames, strict=False)))) == 1  # never missed


def test_a_named_track_that_slides_onto_a_neighbour_stays_on_the_object_that_the_user_saw():
    found = [FoundObject("cone", 0.9, path(range(10), [lane] * 10)) for lane in (0, 1)]
    slider = stored("cone", path(range(10), [0] * 3 + [1] * 7), 1)
    lanes = {each.track is None: set(each.boxes.boxes[:, 1]) for each in match_objects(found, [slider], ["cone"])}
    assert lanes == {False: {0}, True: {50}}


def test_a_kept_track_is_not_extended_where_it_was_cut_and_no_object_is_labelled_again_where_it_lies():
    found = [FoundObject("cone", 0.9, path(range(10), [lane] * 10)) for lane in (0, 1)]
    kept = stored("cone", path(range(2, 7), [0, 0, 0, 0, 1]), 3, is_kept=True, deleted=[8, 9])
    frames = {each.track is None: each.boxes.frames.tolist() for each in match_objects(found, [kept], ["cone"])}
    assert frames == {False: list(range(8)), True: [0, 1, 2, 3, 4, 5, 7, 8, 9]}


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(1, 12), st.integers(0, 1), st.booleans()), max_size=6))
def test_each_box_of_an_object_is_labelled_once_however_mining_cut_it_up(tracklets):
    found = [FoundObject("cone", 0.9, path(range(5, 30), [lane] * 25)) for lane in (0, 1)]
    tracks = [
        stored("cone" if named else None, path(range(start, start + life), [lane] * life), start, str(number))
        for number, (start, life, lane, named) in enumerate(tracklets)
    ]
    matches = match_objects(found, tracks, ["cone"])
    for each in found:
        for frame, box in zip(each.track.frames, each.track.boxes, strict=True):
            on_it = [m for m in matches if (iou(m.boxes.boxes[m.boxes.frames == frame], box) > 0.5).any()]
            assert len(on_it) == 1
    for match in filter(lambda m: m.track, matches):
        # A track gives up the frame that stands for it only to another track of the same frame.
        shown = [m for m in matches if m.track and m.track.representative_frame == match.track.representative_frame]
        assert len(match.boxes)
        assert any(match.track.representative_frame in m.boxes.frames for m in shown)
        assert len(shown) > 1 or match.track.representative_frame in match.boxes.frames


@pytest.mark.parametrize("shown", [0, 4, 9])
def test_named_tracks_with_one_crop_frame_share_their_object(shown):
    whole = path(range(10), [0] * 10)
    tracks = [stored("cone", whole, shown, track_id) for track_id in "abc"]
    frames = [each.boxes.frames.tolist() for each in match_objects([FoundObject("cone", 0.9, whole)], tracks, ["cone"])]
    assert all(frames) and sorted(frame for own in frames for frame in own) == list(range(10))


@pytest.mark.parametrize(("kept", "expected"), [(7, [7, 8, 9]), (10, [2])])
def test_a_named_track_gives_way_to_a_kept_one_but_never_loses_its_last_box(kept, expected):
    whole = path(range(10), [0] * 10)
    tracks = [stored("cone", whole[:kept], 5, "kept", is_kept=True), stored("cone", whole, 2, "named")]
    matches = match_objects([FoundObject("cone", 0.9, whole)], tracks, ["cone"])
    assert [each.boxes.frames.tolist() for each in matches if each.track.id == "named"] == [expected]


def test_a_wider_box_around_a_likelier_object_is_no_second_object_but_a_neighbour_is():
    def track(box, score):
        return FoundObject("pothole", score, BoxTrack.of(range(5), [box] * 5, True, score))

    found = [track((10, 10, 50, 30), 0.9), track((0, 5, 60, 35), 0.7), track((25, 10, 65, 30), 0.6)]
    assert [each.score for each in match_objects(found, [], ["pothole"])] == [0.9, 0.6]
