"""What is fixed to the camera is learnt from a moving picture, and never from a still one."""

import cv2
import numpy as np

from tests.scenes import paste, scenes_of, texture
from trackmine.tracking.ego import find_ego

ROAD, METAL = texture(800, 240, 4), texture(160, 100, 5)


def driving(speed=9):
    return [ROAD[:, speed * step :][:, :480].copy() for step in range(20)]


def ego_of(pictures):
    (scene,) = scenes_of(pictures)
    return find_ego(scene)


def test_a_bonnet_is_what_stays_at_the_foot_of_a_moving_picture():
    ego = ego_of([paste(picture, METAL, (0, 200, 480, 240)) for picture in driving()])
    assert ego[105:].all() and not ego[:92].any()


def test_a_vehicle_includes_the_moving_parts_that_it_encloses():
    pictures = [paste(picture, METAL, (140, 110, 340, 240)) for picture in driving()]
    ego = ego_of([paste(each, texture(70, 60, seed), (205, 145, 275, 205)) for seed, each in enumerate(pictures)])
    assert ego[60:, 75:165].all() and not ego[:45].any() and not ego[:, :55].any()


def test_a_translucent_logo_is_fixed_and_an_object_that_the_camera_follows_is_not():
    pictures = [paste(picture, METAL, (200, 90, 280, 150)) for picture in driving()]
    written = [cv2.putText(each.copy(), "TV 4", (15, 35), 0, 1, (255, 255, 255), 4) for each in pictures]
    ego = ego_of([cv2.addWeighted(text, 0.8, each, 0.2, 0) for text, each in zip(written, pictures, strict=True)])
    assert ego[8:17, 10:36].mean() > 0.8 and not ego[35:].any()


def test_nothing_is_fixed_to_a_camera_that_stands_even_over_a_conveyor():
    assert ego_of(driving(speed=0)) is None
    assert ego_of([np.vstack([ROAD[:80, :480], each[80:160], ROAD[160:, :480]]) for each in driving()]) is None
