import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco

from trackmine.geometry import masks


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))), st.tuples(*[st.integers(0, 2)] * 4))
def test_a_mask_encodes_as_pycocotools_encodes_it_in_its_frame(mask, margins):
    left, top, right, bottom = margins
    frame = np.pad(mask, ((top, bottom), (left, right)))
    box = np.array([left, top, left + mask.shape[1], top + mask.shape[0]])
    expected = coco.encode(np.asfortranarray(frame.astype(np.uint8)))
    assert masks.encode(mask, box, *frame.shape[::-1]) == {
        "size": expected["size"],
        "counts": expected["counts"].decode(),
    }


def test_grab_cut_finds_a_disc_in_its_box():
    y, x = np.mgrid[:100, :100]
    disc = (x - 50) ** 2 + (y - 50) ** 2 < 30**2
    image = (
        np.where(disc[..., None], (200, 40, 40), (30, 90, 30)) + np.random.default_rng(0).integers(0, 20, (100, 100, 3))
    ).astype(np.uint8)
    assert abs(masks.grab_cut(image, np.array([20.0, 20, 80, 80])).mean() - np.pi / 4) < 0.1
