"""Masks, depth maps and thumbnails are not footage, and what only resembles them is."""

import cv2
import numpy as np
import pytest

from tests.recordings import panning, write_images, write_video
from tests.sources.reading import find, frames_of
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import count_passed_over, survey_inputs

PHOTOS = panning(4)
HEAT = [8000 + 4 * photo[..., 0].astype(np.uint16) for photo in PHOTOS]
PICTURES = {
    "photos": PHOTOS,
    "others": panning(4, seed=1),
    "masks": [cv2.circle(np.zeros((64, 96), np.uint8), (30 + step, 30), 12, 255, -1) for step in range(4)],
    "labels": [cv2.circle(np.full((64, 96, 3), 70, np.uint8), (30 + n, 30), 12, (0, 99, 220), -1) for n in range(4)],
    "speckles": list(np.random.default_rng(0).integers(0, 2, (4, 64, 96), np.uint8)),
    "mattes": [photo[..., 0] for photo in PHOTOS],
    "heat": HEAT,
    "depths": [np.where(np.arange(96) < 9, 0, heat).astype(np.uint16) for heat in HEAT],
    "small": [cv2.resize(photo, (32, 21), interpolation=cv2.INTER_AREA) for photo in PHOTOS],
}


def survey(root, files, given=""):
    """The frames of each sequence, and the summary of the rest."""
    for path, pictures in files.items():
        folder, _, name = path.rpartition("/")
        write_images(root / "a/b/c" / folder, PICTURES[pictures], name)
    found = survey_inputs([str(root / "a/b/c" / given)], SourceSettings())
    assert not found.problems
    return [[frame.locator for frame in frames_of(each)] for each in found.sequences], count_passed_over(
        found.passed_over
    )


@pytest.mark.parametrize(
    ("name", "pictures", "what"),
    [
        ("{}_mask.png", "masks", "masks"),
        ("{}_mask.jpg", "masks", "masks"),
        ("{}.png", "masks", "masks"),
        ("../labels/{}.png", "speckles", "masks"),
        ("{}_matte.png", "mattes", "masks"),
        ("{}_gtFine_color.png", "labels", "masks"),
        ("masks/{}.png", "masks", "masks"),
        ("../out/{}.png", "labels", "masks"),
        ("depth_{}.png", "heat", "depth maps"),
        ("{}-d.png", "depths", "depth maps"),
        ("../depth/{}.png", "others", "depth maps"),
        ("{}_thumb.jpg", "small", "thumbnails"),
        ("{}s.jpg", "small", "thumbnails"),
        ("thumbnails/{}.jpg", "small", "thumbnails"),
    ],
)
def test_what_lies_among_or_beside_the_frames_is_counted_and_not_mined(tmp_path, name, pictures, what):
    found = survey(tmp_path, {"left/{}.jpg": "photos", f"left/{name}": pictures})
    assert found == ([[f"{index}.jpg" for index in range(4)]], f"4 {what}")


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        ({"masks/{}.png": "photos"}, [4]),
        ({"with_mask/{}.jpg": "photos", "without/{}.jpg": "others"}, [4, 4]),
        ({"rgb/{}.jpg": "photos", "lwir/{}.png": "heat"}, [4, 4]),
        ({"simulator/{}.png": "labels"}, [4]),
        ({"small_boats/{}.png": "small"}, [4]),
        ({"day_{}.png": "photos", "night_{}.jpg": "others"}, [8]),
    ],
)
def test_footage_is_not_judged_by_its_name_or_its_pixels_alone(tmp_path, files, counts):
    sequences, passed_over = survey(tmp_path, files)
    assert (list(map(len, sequences)), passed_over) == (counts, "")


def test_depth_maps_alone_are_named_and_a_pattern_mines_them_all_the_same(tmp_path):
    files = {"proj_depth/groundtruth/image_02/{}.png": "depths"}
    with pytest.raises(TrackmineError, match="not footage: 4 depth maps"):
        survey(tmp_path, files)
    assert len(survey(tmp_path, files, "**/*.png")[0][0]) == 4


def test_real_depth_maps_are_named(data):
    with pytest.raises(TrackmineError, match="not footage: 3 depth maps"):
        find(data / "odd-inputs/kitti-depth")


def test_a_videos_poster_is_no_sequence(tmp_path):
    write_video(tmp_path / "clip.mp4", PHOTOS)
    write_images(tmp_path, PHOTOS[:1], "clip.jpg")
    found = survey_inputs([str(tmp_path)], SourceSettings())
    assert ([each.kind for each in found.sequences], count_passed_over(found.passed_over)) == (["video"], "1 thumbnail")
