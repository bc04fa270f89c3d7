import numpy as np
import pytest
from PIL import Image

from trackmine.training.runtime.examples import GRID, Example, Mark, pack_mask
from trackmine.training.runtime.mosaics import close_ups, mosaics, whole
from trackmine.training.runtime.subselection import cover

SIZE = (600, 200)
COLOURS = {"cone": (255, 0, 0), "car": (0, 0, 255)}
GROUND = (0, 255, 0)


@pytest.fixture
def examples(tmp_path):
    """A cone and a car in each image, above green ground."""
    random, made = np.random.default_rng(0), []
    for index in range(6):
        pixels, marks = np.zeros((*SIZE[::-1], 3), np.uint8), []
        pixels[150:] = GROUND
        for half, (name, colour) in enumerate(COLOURS.items()):
            x, y, width, height = random.integers((300 * half, 0, 30, 30), (300 * half + 200, 70, 100, 80))
            pixels[y : y + height, x : x + width] = colour
            box = np.array([x, y, x + width, y + height]) / (SIZE * 2)
            marks.append(Mark("taught", tuple(box.tolist()), name, f"{name}{index}"))
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        ground = pack_mask(np.tile(np.arange(GRID)[:, None] >= GRID * 0.75, GRID))
        made.append(Example(f"{index}.png", "", tuple(marks), ground, unlike={"cone": ground}))
    return made


def share_in_colour(pixels, box, colour):
    x1, y1, x2, y2 = (np.array(box) * (pixels.shape[1::-1] * 2)).round().astype(int)
    return (np.abs(pixels[y1:y2, x1:x2].astype(int) - colour).max(2) < 128).mean()


def test_a_mosaics_boxes_and_masks_lie_on_what_they_did_in_the_frames(examples, tmp_path):
    heights = []
    for view in mosaics(examples, tmp_path, ["cone"], 30, seed=0):
        pixels, labels = view.pixels(tmp_path), view.labels
        assert len(labels.labels("taught")) >= len(view.strips)
        for box, name in zip(labels.boxes("taught"), labels.labels("taught"), strict=True):
            assert share_in_colour(pixels, box, COLOURS[name]) > 0.85
            heights.append((box[3] - box[1]) * SIZE[1])
        assert cover(labels.boxes("taught"), labels.background_mask).max() < 0.3
        green = np.asarray(Image.fromarray(pixels).resize((GRID, GRID)))[..., 1] > 240
        assert labels.background_mask[green].mean() > 0.95
        assert labels.unpack(labels.unlike["cone"])[green].mean() > 0.95
    assert min(heights) < 20 < 85 < max(heights)


def test_an_object_that_a_strip_cuts_is_spared_and_not_taught(examples, tmp_path):
    views = list(mosaics(examples, tmp_path, [], 30, seed=0))
    assert any(view.labels.labels("spared") for view in views)
    shape = {mark.track: np.divide(*np.subtract(mark.box[2:], mark.box[:2])) for e in examples for mark in e.marks}
    for mark in (mark for view in views for mark in view.labels.marks if mark.role == "taught"):
        assert np.divide(*np.subtract(mark.box[2:], mark.box[:2])) > 0.58 * shape[mark.track]


def test_a_mirrored_frame_keeps_its_boxes(examples, tmp_path):
    view = whole(examples[0].mirror(), tmp_path)
    assert share_in_colour(view.pixels(tmp_path), view.labels.boxes("taught")[0], COLOURS["cone"]) == 1


def test_a_close_up_is_filled_by_its_frame_and_teaches_nothing(examples, tmp_path):
    for view in close_ups(examples, tmp_path, 8, seed=0):
        assert view.pixels(tmp_path).min(2).max() < 100  # the padding would be grey
        assert not view.labels.marks and not view.labels.background_mask.any()
