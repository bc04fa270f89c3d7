"""Frames of more than 8 bits, and HDR video, against the 8-bit pictures that they were made from."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from tests.recordings import panning, write_images
from tests.sources.reading import difference, frames_of, only, pixels, through_spans

PICTURES = np.array(panning(6))
GREYS = PICTURES[..., 0]


def read(path):
    return np.array([pixels(frame) for frame in through_spans(only(path), 0.2)[0]])


def write_thermal_video(path, arrays):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=96, height=64, pix_fmt="gray16le")
        for array in arrays:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(array, "gray16le")))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("ending", "colour", "dtype", "black", "white"),
    [
        ("png", False, np.uint16, 28_800, 30_600),
        ("png", True, np.uint16, 0, 4095),
        ("pgm", False, np.uint16, 0, 1023),
        ("ppm", True, np.uint16, 0, 65_535),
        ("tif", True, np.uint16, 7000, 8000),
        ("tif", False, np.int16, -500, 500),
        ("tif", False, np.float32, -20, 10),
        ("tif", False, np.float64, 0, 0.001),
        ("tif", True, np.float32, 0, 1),
    ],
)
def test_deep_frames_are_stretched_to_the_recordings_range(tmp_path, ending, colour, dtype, black, white):
    pictures = PICTURES if colour else GREYS
    write_images(tmp_path, (black + pictures / 255 * (white - black)).astype(dtype), "{}." + ending)
    assert difference(read(tmp_path), pictures if colour else pictures[..., None]) < 1.5


@pytest.mark.parametrize("stored", ["folder", "stack", "video"])
def test_one_range_serves_every_frame_whatever_a_few_pixels_hold(tmp_path, stored):
    greys = GREYS.copy()
    greys[3] //= 2
    deep = 8000 + 4 * greys.astype(np.uint16)
    deep[1, 0, 0], deep[2, :8, :8], deep[4, 5, 5] = 65_535, 60_000, 0
    if stored == "folder":
        write_images(tmp_path, deep)
    elif stored == "stack":
        first, *others = map(Image.fromarray, deep)
        first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    else:
        write_thermal_video(tmp_path / "a.mkv", deep)
    assert difference(read(tmp_path)[:, 8:, :, 0], greys[:, 8:]) < 1.5


@pytest.mark.parametrize("value", [np.nan, np.inf, -9999, -3.4e38])
def test_missing_values_change_no_other_pixel(tmp_path, value):
    celsius = (GREYS[0] / 8.5 - 20).astype(np.float32)
    celsius[0, :40] = value
    cv2.imwrite(str(tmp_path / "a.tif"), celsius)
    assert difference(pixels(frames_of(only(tmp_path / "a.tif"))[0])[1:, :, 0], GREYS[0, 1:]) < 1.5


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    luminance = (nits / 1000) @ [0.2627, 0.678, 0.0593]
    scene = nits / 1000 * luminance.clip(1e-9)[..., None] ** (-0.2 / 1.2)
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    )


@pytest.mark.parametrize(("transfer", "signal"), [(16, pq), (18, hlg)])
def test_hdr_video_looks_like_its_sdr_original_and_keeps_its_highlights(tmp_path, transfer, signal):
    """The original is put into HDR as ITU-R BT.2087 and BT.2408 say, with white at 203 cd/m²."""
    original = PICTURES[0] * 0.7
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
    nits = 203 * (original / 255) ** 2.4 @ to_bt2020.T
    nits[:4, :3] = np.array([203, 400, 900])[:, None]
    red, green, blue = np.moveaxis(signal(nits), 2, 0)
    luma = 0.2627 * red + 0.678 * green + 0.0593 * blue
    planes = np.array([64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746])
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=96, height=64, pix_fmt="yuv444p10le")
        frame = av.VideoFrame(96, 64, "yuv444p10le")
        for plane, values in zip(frame.planes, planes.round().astype("<u2"), strict=True):
            plane.update(values.tobytes())
        for tagged in (stream.codec_context, frame):
            tagged.color_trc, tagged.color_primaries, tagged.colorspace, tagged.color_range = transfer, 9, 9, 1
        container.mux(stream.encode(frame) + stream.encode())
    (shown,) = read(tmp_path)
    assert difference(shown[4:], original[4:]) < 4
    assert 210 < shown[0, 0, 1] < shown[0, 1, 1] < shown[0, 2, 1] < 255
