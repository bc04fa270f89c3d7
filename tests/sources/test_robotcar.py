import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recordings import panning, rigid, write_robotcar
from tests.sources.reading import difference, digests, find, frames_of, only, pixels, through_spans
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.sources.robotcar.metadata import read_model, read_poses, read_timestamps
from trackmine.sources.spans import plan_spans

LEFT, RIGHT, TIMES = panning(4), panning(4, seed=1), [0, 0.0625, 0.125, 0.1875]
PAIR = {"stereo/left": LEFT, "stereo/right": RIGHT}
POSES = [rigid(0.1 * n, 0.02 * n, n, 0.01 * n, 0.1 * n, -0.03 * n) for n in range(4)]
INNER = np.s_[4:-4, 4:-4]
VO_HEADER = "source_timestamp,destination_timestamp,x,y,z,roll,pitch,yaw\n"


@pytest.mark.parametrize("odometry", ["vo", "ins"])
def test_a_raw_pair_comes_back_in_true_colour_undistorted_and_with_its_poses(tmp_path, odometry):
    sequence = only(write_robotcar(tmp_path, PAIR, TIMES, poses=POSES, odometry=odometry))
    assert (sequence.calibration.fx, sequence.calibration.baseline, sequence.notes) == (100, 0.24, ())
    frames = frames_of(sequence)
    for frame, left, right, pose in zip(frames, LEFT, RIGHT, POSES, strict=True):
        assert difference(pixels(frame)[INNER], left[INNER]) < 4
        assert difference(frame.read_pair((96, 64))[1][INNER], right[INNER] @ [0.299, 0.587, 0.114]) < 3
        assert np.linalg.inv(frames[0].pose) @ frame.pose == pytest.approx(pose, abs=1e-6)


@pytest.mark.parametrize("camera", ["stereo/left", "stereo/centre", "stereo/right", "mono_rear"])
def test_one_camera_alone_is_read_from_the_traversal_or_from_its_own_folder(tmp_path, camera):
    traversal = write_robotcar(tmp_path, {camera: LEFT}, TIMES)
    sequence = only(traversal)
    assert sequence == only(traversal / camera)
    assert (sequence.camera, sequence.calibration.baseline) == (camera, None)
    assert difference(pixels(frames_of(sequence)[0])[INNER], LEFT[0][INNER]) < 4


def test_a_whole_traversal_gives_the_wide_pair_and_each_mono_camera(tmp_path):
    cameras = PAIR | {"stereo/centre": panning(4, seed=2), "mono_left": panning(4, seed=3)}
    assert [s.camera for s in find(write_robotcar(tmp_path, cameras, TIMES))[0]] == ["stereo/left", "mono_left"]


def test_absent_chunks_keep_the_numbers_and_have_no_spans(tmp_path):
    pictures = [None] * 16 + LEFT + [None] * 1596 + RIGHT + [None] * 16
    sequence = only(write_robotcar(tmp_path, {"stereo/centre": pictures}, np.arange(len(pictures)) / 16))
    frames, _ = through_spans(sequence, 5)
    assert [frame.number for frame in frames] == [16, 17, 18, 19, 1616, 1617, 1618, 1619]
    assert (frames[0].time, frames[4].time, len(plan_spans(sequence, 5, 1))) == (0, 100, 2)


def test_without_tables_there_is_no_3d_until_they_are_pointed_to(tmp_path):
    traversal = write_robotcar(tmp_path, PAIR, TIMES, poses=POSES)
    models = shutil.copytree(tmp_path / "models", tmp_path / "elsewhere")
    (tmp_path / "models/stereo_wide_right_distortion_lut.bin").unlink()
    sequence = only(traversal)
    frame = frames_of(sequence)[0]
    assert (sequence.calibration, frame.read_pair, frame.pose) == (None, None, None)
    assert "stereo_wide_right_distortion_lut.bin" in sequence.notes[0]
    assert only(traversal, camera_models=models).calibration.baseline == 0.24


def test_a_short_table_is_refused(tmp_path):
    traversal = write_robotcar(tmp_path, PAIR, TIMES)
    (tmp_path / "models/stereo_wide_left_distortion_lut.bin").write_bytes(bytes(800))
    with pytest.raises(TrackmineError, match=r"lut\.bin: is not a distortion table for frames of 96×64"):
        find(traversal)


def test_broken_odometry_is_named_once_and_mending_it_changes_the_shards(tmp_path):
    traversal = write_robotcar(tmp_path, PAIR, TIMES, poses=POSES)
    before = digests(only(traversal))
    (traversal / "vo/vo.csv").write_text(VO_HEADER + "1,2,3")
    frames, problems = through_spans(only(traversal), 1)
    assert (len(frames), [problem.uri for problem in problems]) == (4, [str(traversal / "vo/vo.csv")])
    assert digests(only(traversal)) != before


def test_the_real_frames_have_a_red_pillar_box_and_an_ignored_bonnet(data):
    sequence = only(data / "robotcar")
    frames = frames_of(sequence)
    lines = (data / "robotcar/2014-05-06-12-54-54/stereo.timestamps").read_text().splitlines()
    assert [f"{lines[frame.number].split()[0]}.png" for frame in frames] == [frame.locator for frame in frames]
    assert (len(frames), sequence.calibration) == (6, None)
    red, green, blue = pixels(frames[2])[450:480, 876:886].mean(axis=(0, 1))
    assert red > 2 * max(green, blue)
    ignore = frames[2].ignore
    assert ignore[len(ignore) * 800 // 960 :].all() and not ignore[: len(ignore) * 780 // 960, 20:-20].any()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Location.of(tmp_path_factory.mktemp("robotcar"))


@given(st.integers(2, 30), st.floats(-0.2, 0.2), st.floats(0, 2))
def test_steady_odometry_traces_a_circle_and_is_unknown_beyond_its_ends(folder, count, turn, step):
    rows = "".join(f"{100 * (n + 1)},{100 * n},{step},0,0,0,0,{turn}\r\n" for n in range(1, count + 1))
    (folder / "vo.csv").write_bytes((VO_HEADER + rows).encode())
    before, halfway, last, after = read_poses(folder / "vo.csv", [99, 150, 100 * count + 100, 100 * count + 101])
    end = step * np.exp(1j * turn * np.arange(count)).sum()
    assert last == pytest.approx(rigid(end.real, end.imag, yaw=turn * count), abs=1e-6)
    assert halfway == pytest.approx(rigid(step / 2, yaw=turn / 2), abs=1e-6)
    assert np.isnan(before).all() and np.isnan(after).all()


def test_a_break_in_odometry_is_not_taken_for_standing_still(folder):
    (folder / "vo.csv").write_bytes(f"{VO_HEADER}2,1,1,0,0,0,0,0\n6,5,1,0,0,0,0,0\n7,6,1,0,0,0,0,0".encode())
    assert np.isfinite(read_poses(folder / "vo.csv", [1, 2, 3, 5, 7])[:, 0, 0]).tolist() == [1, 1, 0, 0, 1]


@given(st.lists(st.integers(0, 10**16)), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_written_timestamps_are_read_back(folder, stamps, ending):
    (folder / "stereo.timestamps").write_bytes("".join(f"{stamp} 3{ending}" for stamp in stamps).encode())
    assert read_timestamps(folder / "stereo.timestamps") == stamps


@given(
    st.lists(st.sampled_from(["1", "2,1,0,0,0,0,0,0\n", "1,5,0,0,0,0,0,0\n", ",", " ", "nan", "²", "\n", "1 " * 10]))
)
def test_any_text_is_parsed_or_refused(folder, pieces):
    file = folder / "vo.csv"
    for header, parse in (("", read_timestamps), ("", read_model), (VO_HEADER, lambda file: read_poses(file, [1, 2]))):
        file.write_bytes((header + "".join(pieces)).encode())
        with suppress(TrackmineError):
            parse(file)
