"""The files that `rosbag record --split` writes."""

import shutil

import pytest

from tests.recordings import panning
from tests.sources.bag_writers import camera_info, images, write_ros1
from tests.sources.reading import only, through_spans
from tests.sources.test_ros import FRONT, assert_are
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.changes import is_at_its_path
from trackmine.sources.discover import count_passed_over, survey_inputs
from trackmine.sources.read import fetch_frames

NAMES = ["drive_0.bag", "drive_1.bag", "drive_2.bag"]
DATED = ["2023-11-14-22-13-20_9.bag", "2023-11-14-22-13-22_10.bag", "2023-11-14-22-13-24_11.bag.active"]


def split(folder, names=NAMES, cameras=(FRONT,), always=()):
    folder.mkdir(exist_ok=True)
    return [
        write_ros1(folder / name, [*always, *(message for own in cameras for message in own[20 * n : 20 * n + 20])])
        for n, name in enumerate(names)
    ]


def found(*given, mined=(), **settings):
    survey = survey_inputs(list(map(str, given)), SourceSettings(**settings), mined=mined)
    assert not survey.problems
    return survey.sequences


def known(sequences):
    return [(each.name, each.fingerprint) for each in sequences]


@pytest.mark.parametrize("names", [NAMES, DATED])
def test_each_camera_of_a_split_bag_is_one_sequence(tmp_path, names):
    files = split(tmp_path / "card", names, [FRONT, images("/rear/image", panning(30, seed=1))])
    front, rear = found(tmp_path / "card")
    assert (front.duration, rear.expected_frames, front.uri) == (5, 30, str(files[0]))
    frames, problems = through_spans(front, 2)
    assert_are(frames, range(50))
    assert_are(list(fetch_frames(front, ["3", "45"])), [3, 45])
    assert not problems and is_at_its_path(front)
    assert (
        known(found(*files)) == known(found(shutil.move(tmp_path / "card", tmp_path / "kept"))) == known([front, rear])
    )


@pytest.mark.parametrize(
    ("names", "start"), [(["a_0.bag", "b_1.bag"], 10), (["a_0.bag", "a_2.bag"], 10), (NAMES[:2], 40), (NAMES[:2], 5)]
)
def test_bags_that_do_not_follow_by_name_and_by_time_stay_apart(tmp_path, names, start):
    write_ros1(tmp_path / names[0], FRONT[:10])
    write_ros1(tmp_path / names[1], FRONT[start:])
    assert len(found(tmp_path)) == 2


def test_a_stereo_pair_stays_one_across_the_files(tmp_path):
    sides = {"left": 0, "right": -50}
    infos = [
        camera_info(f"/{side}/camera_info", (96, 64), [100, 0, 48, shift, 0, 100, 32, 0, 0, 0, 1, 0])
        for side, shift in sides.items()
    ]
    split(tmp_path, cameras=[images(f"/{side}/image_rect", panning(50)) for side in sides], always=infos)
    [pair] = found(tmp_path)
    frames, problems = through_spans(pair, 2)
    assert (pair.partner.expected_frames, len(frames), problems) == (50, 50, [])
    assert all(frame.read_pair for frame in frames)


def test_a_run_keeps_the_files_joined_or_apart_as_it_holds_them(tmp_path):
    files = split(tmp_path)
    first, second, third, early, late = (only(*files[a:b]) for a, b in ((0, 1), (1, 2), (2, 3), (0, 2), (1, 3)))
    for given, mined, expected in (
        (tmp_path, [first, second, third], [first, second, third]),
        (tmp_path, [first, second], [first, second, third]),
        (tmp_path, [first], [first, late]),
        (tmp_path, [early], [early, third]),
        (files[1], [early], [early]),
    ):
        assert known(found(given, mined=mined)) == known(expected)


def test_a_run_keeps_the_twin_topic_that_it_holds_in_every_file(tmp_path):
    split(tmp_path, cameras=[FRONT, images("/front/image_rect", panning(50))])
    [twin] = found(tmp_path, topic=["/front/image_rect"])
    assert known(found(tmp_path)) != known(found(tmp_path, mined=[twin])) == known([twin])


def test_the_file_that_was_still_being_recorded_stays_part_of_its_bag(tmp_path):
    split(tmp_path, NAMES[:2])
    active = write_ros1(tmp_path / "drive_2.bag.active", FRONT[40:45])
    mined = found(tmp_path)
    active.unlink()
    write_ros1(tmp_path / NAMES[2], FRONT[40:])
    assert [each.expected_frames for each in (*mined, *found(tmp_path, mined=mined))] == [45, 50]


def test_what_is_left_of_a_mined_bag_is_not_mined_again_when_the_recorder_deletes_its_oldest_file(tmp_path):
    files = split(tmp_path)
    mined = found(*files[:2])
    files[0].unlink()
    survey = survey_inputs([str(tmp_path)], SourceSettings(), mined=mined)
    assert known(survey.sequences) == known(found(files[2]))
    assert count_passed_over(survey.passed_over) == "1 already mined part (drive_1.bag)"
