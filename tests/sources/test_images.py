import io
import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.recordings import panning, write_images
from tests.sources.reading import difference, digests, find, frames_of, only, pixels, through_spans
from trackmine.errors import TrackmineError
from trackmine.sources.listing import natural_key
from trackmine.sources.read import fetch_frames

PICTURES = panning(40)


def test_a_folder_is_read_in_natural_order_without_hidden_files(tmp_path):
    write_images(tmp_path, PICTURES[:12], "Frame {}.PNG")
    for name in ("._Frame 1.PNG", ".DS_Store", "Thumbs.db", "__MACOSX/a.png", "@eaDir/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"junk")
    frames = frames_of(only(tmp_path))
    assert [(frame.number, frame.time) for frame in frames] == [(index, index / 10) for index in range(12)]
    assert np.array_equal([pixels(frame) for frame in frames], PICTURES[:12])
    assert frames_of(only(tmp_path, fps=30))[6].time == 0.2


@given(st.lists(st.integers(0, 10**9), unique=True), st.text("aB_ -é", max_size=4))
def test_names_sort_by_their_numbers(numbers, prefix):
    names = [f"{prefix}{number}.png" for number in numbers]
    assert sorted(names, key=natural_key) == [f"{prefix}{number}.png" for number in sorted(numbers)]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_grey_and_deep_images_keep_their_brightness(tmp_path, name, colour, bits):
    picture = PICTURES[0] if colour else PICTURES[0][..., 0]
    write_images(tmp_path, [picture if bits == 8 else picture.astype(np.uint16) << (bits - 8)], name)
    assert difference(pixels(frames_of(only(tmp_path / name))[0]), np.atleast_3d(picture)) < 1


def test_an_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(PICTURES[0])).save(tmp_path / "a.JPG", exif=exif, quality=98, subsampling=0)
    assert difference(pixels(frames_of(only(tmp_path))[0]), PICTURES[0]) < 3


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_bad_frame_is_named_and_mending_it_changes_only_its_spans(tmp_path, suffix, kept):
    write_images(tmp_path, PICTURES, "{}." + suffix)
    whole, file = only(tmp_path), tmp_path / f"19.{suffix}"
    before, content = digests(whole), file.read_bytes()
    file.write_bytes(content[: int(len(content) * kept)])
    broken = only(tmp_path)
    frames, problems = through_spans(broken, 1)
    assert [frame.number for frame in frames] == [number for number in range(40) if number != 19]
    assert {problem.uri for problem in problems} == {str(file)}
    assert broken.fingerprint != whole.fingerprint
    assert [old == new for old, new in zip(before, digests(broken), strict=True)] == [True, False, False, True]


def test_a_replaced_uncompressed_frame_is_noticed_though_its_size_is_the_same(tmp_path):
    before = only(write_images(tmp_path, PICTURES, "{}.bmp"))
    cv2.imwrite(str(tmp_path / "7.bmp"), PICTURES[0])
    assert only(tmp_path).fingerprint != before.fingerprint


def test_a_folder_with_no_readable_frame_is_refused_before_any_work(tmp_path):
    for name in ("1.png", "2.png"):
        (tmp_path / name).write_text("not a picture")
    with pytest.raises(TrackmineError, match=r"no frame that can be read: 1\.png"):
        find(tmp_path)


def test_a_broken_link_and_a_pipe_are_named(tmp_path):
    write_images(tmp_path, PICTURES[:2])
    (tmp_path / "2.png").symlink_to(tmp_path / "gone.png")
    os.mkfifo(tmp_path / "3.png")
    frames, problems = through_spans(only(tmp_path), 1)
    assert (len(frames), len(problems)) == (2, 2)


def test_frames_are_fetched_by_name_until_the_folder_moves(tmp_path):
    sequence = only(write_images(tmp_path / "a", PICTURES))
    assert np.array_equal([pixels(f) for f in fetch_frames(sequence, ["3.png", "30.png"])], PICTURES[3:31:27])
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(TrackmineError, match="moved or changed"):
        next(fetch_frames(sequence, ["3.png"]))


def claim_size(side):
    content = io.BytesIO()
    Image.new("RGB", (8, 8)).save(content, "PNG")
    png = content.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.png").write_bytes(claim_size(side))
    with pytest.raises(TrackmineError, match="past the limit of 80 megapixels"):
        find(tmp_path / "huge.png")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_the_refusal_of_a_huge_image_needs_no_memory(tmp_path):
    (tmp_path / "huge.png").write_bytes(claim_size(13_000))
    code = (
        "import psutil, resource, sys; from tests.sources.reading import find;"
        "resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 10**8] * 2); find(sys.argv[1])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "huge.png"], capture_output=True, text=True, timeout=60
    )
    assert "past the limit" in done.stderr.splitlines()[-1]
