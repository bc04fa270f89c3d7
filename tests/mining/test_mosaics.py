"""The oracle on the changed regions of a still camera."""

from itertools import combinations

import cv2
import numpy as np
import pytest

from tests.scenes import SETTINGS, paste, scenes_of, texture
from trackmine.detectors.protocol import Detections
from trackmine.geometry.boxes import iou, share_inside
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.mining.changes import find_changes
from trackmine.mining.mosaics import Mosaics, Tile
from trackmine.mining.oracle import Oracle


def detections(*boxes):
    count = len(boxes)
    return Detections.one_class_each(np.reshape(boxes, (-1, 4)) * 1.0, np.ones(count), np.zeros(count, int), ["thing"])


def white_boxes(mosaic):
    _, _, parts, _ = cv2.connectedComponentsWithStats((mosaic[..., 0] > 177).astype(np.uint8))
    return detections(*((x, y, x + width, y + height) for x, y, width, height, _ in parts[1:]))


@pytest.mark.parametrize("seed", range(10))
def test_a_box_on_a_mosaic_comes_back_to_its_place_in_its_own_picture(seed):
    random, tiles, truth = np.random.default_rng(seed), [], []
    for _ in range(random.integers(1, 25)):
        corner, image = random.integers(0, 200, 2), np.full((400, 400, 3), 100, np.uint8)
        region = np.concatenate([corner, corner + random.integers(50, 160, 2)])
        truth.append(np.add(region, (15, 15, -15, -15)))
        tiles.append(Tile(paste(image, np.full((1, 1, 3), 255, np.uint8), truth[-1]), region, random.uniform(0.5, 1.5)))
    mosaics = Mosaics(tiles, 256)
    found = mosaics.unpacked([white_boxes(each) for each in mosaics.images])
    assert np.vstack([each.boxes for each in found]) == pytest.approx(np.array(truth), abs=2)
    assert len(mosaics.images) <= 1 + 2 * sum(each.size.prod() for each in tiles) / 256**2


def test_a_box_that_its_tile_cuts_is_dropped_unless_the_picture_ends_there():
    image = np.full((200, 200, 3), 100, np.uint8)
    image[20:60, :30] = image[20:60, 80:130] = 255
    mosaics = Mosaics([Tile(image, np.array([0, 0, 100, 100]), 1)], 128)
    assert mosaics.unpacked([white_boxes(mosaics.images[0])])[0].boxes.tolist() == [[0, 20, 30, 60]]


def test_what_stands_is_repeated_and_only_what_moved_or_came_is_a_region():
    standing, walker, came = (40, 40, 100, 120), (200, 200, 240, 280), np.array([500, 60, 560, 100])
    places = [np.add(walker, (step, 0, step, 0)) for step in (0, 60, 120)]
    pictures = [paste(texture(640, 360, 0) // 4, np.full((1, 1, 3), 220, np.uint8), each) for each in places]
    paste(pictures[1], np.full((1, 1, 3), 220, np.uint8), came)
    [views] = scenes_of(pictures)
    changes = find_changes(views[1], [(views[each], detections(standing, places[each])) for each in (0, 2)], 0.9)
    assert set(map(tuple, changes.repeated.boxes)) == {standing}
    assert len(changes.regions) == 2 and not any(iou(*pair) for pair in combinations(changes.regions, 2))
    assert [share_inside(np.array([places[1], came]), each).max() for each in changes.regions] == [1, 1]


def test_the_oracle_finds_a_newcomer_of_another_class_on_a_mosaic(data, street):
    oracle, box = Oracle(fetch_weights(SETTINGS.oracle), Engine(int8=True), SETTINGS), np.array([420, 90, 540, 210])
    zebra = cv2.imread(str(data / "coco/images/000000000034.jpg"), cv2.IMREAD_COLOR_RGB)[20:400, :445]
    before, after = (scenes_of([each])[0][0] for each in (street[0], paste(street[0].copy(), zebra, box)))
    after.time = 1.0
    [found] = oracle.in_changes([after], [(before, oracle([before.image])[0])])
    [zebras] = found.boxes[(found.labels == "zebra") & (found.objectness >= oracle.min_detection)]
    assert iou(zebras, box) > 0.7
