"""Motion proposals, on drawn scenes whose objects are known exactly."""

from collections import Counter

import cv2
import numpy as np
import pytest

from tests.scenes import SETTINGS, WHOLE, paste, scenes_of, texture
from trackmine.geometry.alignment import steady_stretches
from trackmine.geometry.boxes import iou
from trackmine.tracking.movers import find_movers

STEPS = 40
GROUND = texture(400, 200, 0) // 4 + 40


def filmed(paths, background=GROUND, pan=0, gain=lambda step: 0):
    """Draw a white box along each path, with sensor noise. The camera pans so many pixels a frame."""
    random, pictures = np.random.default_rng(0), []
    for step in range(STEPS):
        picture = background[:, pan * step :][:, :320].copy()
        for x1, y1, x2, y2 in (path[step] for path in paths):
            picture[y1:y2, x1:x2] = 230
        pictures.append((picture + gain(step) + random.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8))
    return pictures


def path(x, y, width, height):
    corners = np.column_stack([np.broadcast_to(each, STEPS) for each in (x, y)]).round().astype(int)
    return np.hstack([corners, np.add(corners, (width, height))])


def movers(pictures, span=WHOLE):
    (scene,) = scenes_of(pictures)
    return [
        each
        for each in find_movers(scene, span, SETTINGS, Counter())
        if each.detections[0].score >= SETTINGS.min_objectness
    ]


def fit(track, truth):
    return iou(track.boxes_at(np.arange(STEPS) / 10), truth)


@pytest.mark.parametrize("pan", [0, 2])
def test_six_pixels_that_move_more_than_their_length_a_frame_are_one_track(pan):
    bird = path(20 + 7 * np.arange(STEPS), 60 + 30 * np.sin(np.arange(STEPS) / 6), 6, 6)
    [track] = movers(filmed([bird], pan=pan))
    assert np.median(fit(track, bird)) > 0.5 and len(track.times) > 0.85 * STEPS


def test_what_rests_for_most_of_the_time_is_tracked_throughout_and_leaves_no_ghost():
    animal = path(40 + 12 * np.maximum(np.arange(STEPS) - 28, 0), 50, 90, 50)
    [track] = movers(filmed([animal]))
    assert fit(track, animal).min() > 0.8


def test_a_drone_that_hovers_in_a_plain_sky_is_tracked_whole_and_a_lamp_is_not():
    drone, lamp = path(100 + 2.4 * np.sin(np.arange(STEPS) / 5), 50, 20, 8), path(250, 150, 10, 10)
    [track] = movers(filmed([drone, lamp], np.full_like(GROUND, 90)))
    assert fit(track, drone).min() > 0.6


def test_a_lamp_that_something_passes_over_does_not_become_a_mover():
    cart, yard = path(10 + 7 * np.arange(STEPS), 80, 40, 40), GROUND.copy()
    yard[50:150] = 90
    pictures = filmed([path(150, 95, 12, 12)], yard)
    for picture, (x1, y1, x2, y2) in zip(pictures, cart, strict=True):
        picture[y1:y2, x1:x2] = 20
    [track] = movers(pictures)
    assert fit(track, cart).min() > 0.8


def test_two_objects_that_cross_keep_their_tracks():
    paths = [path(20 + 6 * np.arange(STEPS), 80, 24, 12), path(270 - 6 * np.arange(STEPS), 86, 24, 12)]
    tracks = sorted(movers(filmed(paths)), key=lambda track: track.boxes[0, 0])
    assert [fit(track, truth)[[0, -1]].min() > 0.6 for track, truth in zip(tracks, paths, strict=True)] == [True, True]


def test_a_change_of_exposure_and_rippling_water_give_no_track():
    pictures = filmed([], gain=lambda step: 25 * (step > 25))
    for seed, picture in enumerate(pictures):
        picture[150:] = cv2.addWeighted(picture[150:], 0.7, texture(320, 50, seed, grain=4), 0.3, 0)
    assert not movers(pictures)


def test_a_shard_keeps_detections_on_its_own_frames_and_boxes_on_its_overlap_too():
    [track] = movers(
        filmed([path(20 + 5 * np.arange(STEPS), 60, 20, 20)]), WHOLE.model_copy(update={"start": 1, "end": 3})
    )
    assert (track.times[0], track.first_seen, track.last_seen, track.times[-1]) == (0, 1, 2.9, 3.9)


def test_a_quick_speck_that_is_all_the_detail_of_a_plain_sky_cuts_no_scene():
    speck = path(10 + 7 * np.arange(STEPS), 60, 6, 6)
    [track] = movers(filmed([speck], np.full_like(GROUND, 110)))
    assert len(track.times) == STEPS


def test_a_masked_vehicle_that_fills_most_of_the_picture_does_not_make_the_camera_seem_to_stand():
    pictures = [paste(texture(120, 90, step), texture(120, 70, 99), (0, 20, 120, 90)) for step in range(10)]
    road = np.arange(90)[:, None].repeat(120, 1) < 20
    assert max(map(len, steady_stretches(pictures, road))) == 1
    assert max(map(len, steady_stretches(pictures, np.ones_like(road)))) == 10
