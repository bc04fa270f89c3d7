"""Bags in every container, whole and broken."""

import shutil
import sqlite3
import struct
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFile
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, IndexType

from tests.recordings import panning
from tests.sources.bag_writers import START, image, images, stamp, write_mcap, write_ros1, write_ros2
from tests.sources.reading import find, frames_of, only, pixels, through_spans
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.changes import could_be_same, is_at_its_path
from trackmine.sources.discover import count_passed_over, survey_inputs
from trackmine.sources.read import fetch_frames, read_span
from trackmine.sources.spans import checksum_span, plan_spans

PICTURES = panning(50)
FRONT = images("/front/image_raw", PICTURES)
WRITERS = {
    "plain.bag": write_ros1,
    "bz2.bag": partial(write_ros1, compression="BZ2"),
    "lz4.bag": partial(write_ros1, compression="LZ4"),
    "sqlite": write_ros2,
    "sqlite-file": partial(write_ros2, compression="FILE"),
    "sqlite-message": partial(write_ros2, compression="MESSAGE"),
    "mcap": partial(write_ros2, storage="MCAP"),
    "mcap-file": partial(write_ros2, storage="MCAP", compression="FILE"),
    "zstd.mcap": write_mcap,
    "ros1.mcap": partial(write_mcap, encoding="ros1", compression=CompressionType.LZ4),
    "unchunked.mcap": partial(write_mcap, use_chunking=False),
    "unindexed.mcap": partial(write_mcap, index_types=IndexType.NONE, repeat_channels=False, repeat_schemas=False),
}


def assert_are(frames, numbers):
    numbers = list(numbers)
    assert [(frame.number, frame.time, frame.stamp) for frame in frames] == [(n, n / 10, stamp(n)) for n in numbers]
    assert all(np.array_equal(pixels(frame), PICTURES[frame.number]) for frame in frames)


def storage_file(bag):
    return next(file for file in bag.iterdir() if file.suffix != ".yaml") if bag.is_dir() else bag


@pytest.mark.parametrize("name", WRITERS)
def test_each_container_gives_every_frame_with_its_header_stamp(tmp_path, name):
    WRITERS[name](tmp_path / name, FRONT + images("/rear/image", panning(3, seed=1)))
    front, rear = find(tmp_path)[0]
    assert (front.name, front.camera, rear.expected_frames) == (
        f"{name.split('.')[0]}_front_image_raw",
        FRONT[0].topic,
        3,
    )
    assert (front.duration, front.notes) == (5, ())
    assert front.start_time == datetime(2023, 11, 14, 22, 13, 20, 123456, UTC)
    frames, problems = through_spans(only(tmp_path / name, topic="front/*"), 2)
    assert_are(frames, range(50))
    assert not problems
    assert_are(list(fetch_frames(front, ["3", "3", "17", "49", "0"])), [3, 3, 17, 49, 0])


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_split_bag_is_one_sequence(tmp_path, has_metadata):
    (bag := tmp_path / "drive").mkdir()
    names = ["drive_0.db3.zstd", "drive_2.db3.zstd", "drive_10.db3"]
    for name, part in zip(names, (FRONT[:20], FRONT[20:41], FRONT[41:]), strict=True):
        written = write_ros2(tmp_path / "part", part, compression="FILE" if "zstd" in name else None)
        storage_file(written).rename(bag / name)
        shutil.rmtree(written)
    if has_metadata:
        (bag / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {{relative_file_paths: {names}}}")
    assert_are(through_spans(only(bag), 1)[0], range(50))
    (bag / names[2]).unlink()
    assert ["is missing" in problem.cause for problem in find(bag)[1]] == [True] * has_metadata


@pytest.mark.parametrize(
    "name", ["plain.bag", "lz4.bag", "sqlite", "sqlite-file", "mcap", "zstd.mcap", "unchunked.mcap"]
)
def test_a_bag_that_is_cut_short_gives_what_it_has_and_says_so(tmp_path, name):
    file = storage_file(WRITERS[name](tmp_path / name, FRONT))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    [sequence], [problem] = find(tmp_path)
    assert "is cut short" in problem.cause and (10 if "file" in name else 24) <= sequence.expected_frames <= 31
    assert_are(frames_of(sequence), range(sequence.expected_frames))


def test_a_killed_ros1_recorder_loses_nothing_of_its_open_chunk(tmp_path):
    content = bytearray(write_ros1(tmp_path / "whole", FRONT, chunk=1 << 30).read_bytes())
    size, index = content.index(b"size=") + 5, content.index(b"index_pos=") + 10
    start = size + 8  # the chunk's header ends with that field, and the length of its data follows
    end = start + struct.unpack_from("<I", content, size)[0]
    content[index : index + 8], content[size : size + 4], content[start - 4 : start] = bytes(8), bytes(4), bytes(4)
    (tmp_path / "drive.bag.active").write_bytes(content[:end])
    sequence = only(tmp_path / "drive.bag.active")
    assert "has no index" in sequence.notes[0]
    assert_are(through_spans(sequence, 1)[0], range(50))


def test_a_killed_ros2_recorder_loses_nothing_of_its_write_ahead_log(tmp_path):
    database = sqlite3.connect(file := storage_file(write_ros2(tmp_path / "live", FRONT)), isolation_level=None)
    database.executescript(
        """
        CREATE TEMP TABLE late AS SELECT * FROM messages WHERE id > 40; DELETE FROM messages WHERE id > 40;
        PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM late;
        """
    )
    for ending in ("", "-wal"):
        shutil.copy(f"{file}{ending}", tmp_path / f"killed.db3{ending}")
    database.close()
    assert_are(frames_of(only(tmp_path / "killed.db3")), range(50))


@pytest.mark.parametrize("name", ["bz2.bag", "zstd.mcap"])
def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path, name):
    content = bytearray(WRITERS[name](tmp_path / name, FRONT).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    (tmp_path / name).write_bytes(content)
    frames, problems = through_spans(only(tmp_path / name), 10)
    assert len(frames) == 46 and "is damaged" in problems[0].cause
    assert_are(frames, [frame.number for frame in frames])


@pytest.fixture(scope="module")
def small_bags(tmp_path_factory):
    folder, messages = tmp_path_factory.mktemp("small"), images("/camera", panning(20, (8, 8)))
    return [storage_file(WRITERS[name](folder / name, messages)) for name in ("plain.bag", "sqlite", "unchunked.mcap")]


@settings(max_examples=25)
@given(st.integers(0, 2), st.floats(0, 0.999), st.binary(min_size=1, max_size=8))
def test_any_bytes_are_read_or_refused(small_bags, which, place, garbage):
    content, broken = bytearray(small_bags[which].read_bytes()), small_bags[0].with_name("broken.bag")
    start = int(place * len(content))
    content[start : start + len(garbage)] = garbage
    broken.write_bytes(content)
    with suppress(TrackmineError):
        for sequence in find(broken)[0]:
            assert (np.diff([frame.time for frame in through_spans(sequence, 1)[0]]) > 0).all()


@pytest.mark.parametrize("name", ["plain.bag", "zstd.mcap", "sqlite"])
def test_a_shard_reads_only_its_span(tmp_path, monkeypatch, name):
    noise = np.random.default_rng(0).integers(0, 256, (300, 96, 128, 3), np.uint8)
    file = storage_file(WRITERS[name](tmp_path / name, images("/camera", noise)))
    remote = Location(f"memory://{tmp_path.name}/{file.name}")
    remote.write_bytes(file.read_bytes())
    sequence, sizes, read = only(remote), [], MemoryFile.read
    span = plan_spans(sequence, 1, 0)[15]
    monkeypatch.setattr(MemoryFile, "read", lambda *args: sizes.append(len(data := read(*args))) or data)
    assert [frame.number for frame in read_span(sequence, span)] == list(range(150, 160))
    assert 10 * noise[0].nbytes <= sum(sizes) < 30 * noise[0].nbytes
    remote.remove()


def test_a_pause_makes_no_shards_and_a_stray_stamp_keeps_its_place(tmp_path):
    late = [replace(message, stamp=message.stamp + 3600 * 10**9) for message in FRONT[25:]]
    stray = replace(FRONT[5], stamp=0, logged=stamp(5))
    sequence = only(write_ros1(tmp_path / "a.bag", [*FRONT[:5], stray, *FRONT[6:25], *late]))
    frames, _ = through_spans(sequence, 10)
    assert len(plan_spans(sequence, 10, 0)) == 2
    assert [frame.time for frame in frames[4:7] + frames[24:26]] == [0.4, 0.40001, 0.6, 2.4, 3602.5]
    assert frames[5].stamp == 0


@pytest.mark.parametrize(("step", "note", "seconds"), [(10**8, "when they were recorded", 0.1), (0, "--fps", 0.5)])
def test_stamps_that_do_not_advance_give_way_to_another_clock(tmp_path, step, note, seconds):
    messages = [replace(message, stamp=0, logged=START + n * step) for n, message in enumerate(FRONT[:20])]
    sequence = only(write_mcap(tmp_path / "a.mcap", messages), fps=2)
    assert note in sequence.notes[0]
    assert [frame.time for frame in frames_of(sequence)] == pytest.approx(np.arange(20) * seconds)


def test_depth_topics_are_named_and_topic_chooses(tmp_path):
    deep = PICTURES[0][..., 0].astype(np.uint16) * 9
    topics = {
        "/depth_camera/image_raw": (PICTURES[0], "rgb8"),
        "/depth_camera/ir/image": (deep, "16UC1"),
        "/aligned_depth_to_infra1/image": (deep, "mono16"),
        "/oak/disparity": (PICTURES[0][..., 0], "mono8"),
        "/tof/image": (deep.astype(np.float32), "32FC1"),
    }
    bag = write_ros1(tmp_path / "a.bag", [image(topic, START, *rest) for topic, rest in topics.items()])
    survey = survey_inputs([str(bag)], SourceSettings())
    assert [sequence.camera for sequence in survey.sequences] == ["/depth_camera/image_raw", "/depth_camera/ir/image"]
    assert (
        count_passed_over(survey.passed_over)
        == "3 depth topics (/aligned_depth_to_infra1/image, /oak/disparity, /tof/image)"
    )
    assert only(bag, topic="/tof/image").camera == "/tof/image"
    with pytest.raises(TrackmineError, match="1 depth topic"):
        find(bag, topic="/aligned_depth_to_infra1/image")
    with pytest.raises(TrackmineError, match=r"has no camera topic /front; it has .*/depth_camera/ir/image"):
        find(bag, topic="/front")


def test_the_whole_copy_of_a_cut_bag_is_the_same_footage(tmp_path):
    whole = write_ros1(tmp_path / "whole.bag", FRONT)
    (tmp_path / "cut.bag").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    [before], now = find(tmp_path / "cut.bag")[0], only(whole)
    first = plan_spans(before, 1, 0.1)[0]
    assert could_be_same(now, before) and is_at_its_path(before)
    assert checksum_span(now, first) == checksum_span(before, first)
    assert len(checksum_span(now, first).frames) == 11


def test_a_replaced_bag_is_not_read_as_the_old_one(tmp_path):
    sequence = only(write_mcap(tmp_path / "a.mcap", FRONT))
    write_mcap(tmp_path / "a.mcap", images(FRONT[0].topic, panning(50, seed=1)))
    assert not is_at_its_path(sequence)
    with pytest.raises(TrackmineError):
        list(fetch_frames(sequence, ["3"]))


def test_real_bags(data):
    sequences, problems = find(data / "bags")
    counts = {(Location(each.uri).name, each.camera): len(frames_of(each)) for each in sequences}
    assert not problems and not any("depth" in topic for _, topic in counts)
    assert counts["tiny.bag", "/dvs/image_raw"] == 4 and counts["ros2-sqlite", "/image"] == 3
    raw, jpeg = (
        frames_of(only(data / "bags" / name, topic="*hand_color*"))[0] for name in ("raw.bag", "compressed.bag")
    )
    assert raw.stamp == jpeg.stamp == 1648052479_616566426
    assert np.abs(raw.read((80, 60)).astype(int) - jpeg.read((80, 60))).mean() < 2
    assert [frame.stamp for frame in frames_of(only(data / "bags/tiny.mcap", topic="/dvs/image_raw"))] == [
        frame.stamp for frame in frames_of(only(data / "bags/tiny.bag", topic="/dvs/image_raw"))
    ]
