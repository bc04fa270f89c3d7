"""Linking detections into objects, and matching those to a run's tracks."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trackmine.autolabelling.evidence import DetectedFrame
from trackmine.autolabelling.linking import link_detections
from trackmine.autolabelling.matching import StoredTrack, match_tracks
from trackmine.autolabelling.paths import BoxPath, FoundObject, SequenceClock, confirm
from trackmine.geometry.boxes import iou

LOOK = np.random.default_rng(0).integers(0, 255, 108)


def square(x, y=0):
    return np.array([x, y, x + 10, y + 10], float)


def detected(number, boxes, score=0.9, flow=0.0, continues=True):
    count = len(boxes)
    return DetectedFrame(
        number=number,
        time=number / 5,
        continues=continues,
        boxes=np.reshape(boxes, (-1, 4)),
        scores=np.full(count, score),
        labels=np.zeros(count, int),
        flow=np.tile((flow, 0.0), (count, 1)),
        descriptors=np.tile(LOOK, (count, 1)),
    )


def test_small_fast_objects_are_linked_though_their_boxes_never_overlap_and_flow_misses_them():
    frames = [detected(step, [square(15 * step), square(200 - 18 * step, 60)]) for step in range(8)]
    tracks = list(link_detections(frames))
    assert [[box[1] for box in track.boxes] for track in tracks] == [[0] * 8, [60] * 8]


def test_flow_keeps_a_row_of_like_objects_apart_when_each_moves_to_its_neighbours_place():
    frames = [detected(step, [square(30 * place + 24 * step) for place in range(4)], flow=24) for step in range(5)]
    tracks = list(link_detections(frames))
    assert [np.diff(np.array(track.boxes)[:, 0]).tolist() for track in tracks] == [[24] * 4] * 4


def test_no_track_crosses_a_cut():
    frames = [detected(step, [square(0)], continues=step != 3) for step in range(5)]
    assert [track.frames for track in link_detections(frames)] == [[0, 1, 2], [3, 4]]


def test_a_missed_frame_is_filled_in_and_a_track_needs_good_detections():
    clock = SequenceClock(np.arange(5), np.arange(5) / 5, np.arange(5) / 5)

    def objects(scores):
        frames = [detected(step, [square(4 * step)] * bool(score), score) for step, score in enumerate(scores)]
        return [confirm(track, ["cone"], np.array([0.5]), clock) for track in link_detections(frames)]

    [found] = objects([0.45, 0.9, 0, 0.8, 0.7])
    assert found.path.boxes[:, 0].tolist() == [0, 4, 8, 12, 16]
    assert found.path.measured.tolist() == [True, True, False, True, True]
    assert objects([0.3, 0.6, 0.3, 0.4, 0.3]) == [None]


def path(frames, lanes):
    frames = np.array(frames)
    boxes = np.array([square(frame, 50 * lane) for frame, lane in zip(frames, lanes, strict=True)])
    return BoxPath(frames, boxes, np.ones(len(frames), bool), np.full(len(frames), 0.9))


def test_a_named_track_that_slides_onto_a_neighbour_stays_on_the_object_that_the_user_saw():
    found = [FoundObject("cone", 0.9, path(range(10), [lane] * 10)) for lane in (0, 1)]
    slider = StoredTrack("slider", None, "cone", False, [], 1, path(range(10), [0] * 3 + [1] * 7))
    lanes = {each.track_id: set(each.path.boxes[:, 1]) for each in match_tracks(found, [slider], ["cone"], False)}
    assert lanes == {"slider": {0}, None: {50}}


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(1, 12), st.integers(0, 1), st.booleans()), max_size=6))
def test_each_box_of_an_object_is_labelled_once_however_mining_cut_it_up(pieces):
    found = [FoundObject("cone", 0.9, path(range(5, 30), [lane] * 25)) for lane in (0, 1)]
    stored = [
        StoredTrack(
            str(n), None, "cone" if named else None, False, [], start, path(range(start, start + life), [lane] * life)
        )
        for n, (start, life, lane, named) in enumerate(pieces)
    ]
    matches = match_tracks(found, stored, ["cone"], False)
    shown = {track.id: track.representative_frame for track in stored}
    for each in found:
        for frame, box in zip(each.path.frames, each.path.boxes, strict=True):
            on_it = [m for m in matches if (iou(m.path.boxes[m.path.frames == frame], box) > 0.5).any()]
            # A track never loses the frame that stands for it, so only there may two have the same object.
            assert on_it
            assert sum(shown.get(m.track_id) != frame for m in on_it) <= 1
    assert all(shown[m.track_id] in m.path.frames for m in matches if m.track_id)
