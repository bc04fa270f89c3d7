"""Each class is in training and in validation wherever its footage allows, and the two stay apart."""

import csv

import numpy as np
import pytest

import trackmine
from tests.runs import Thing, build_run
from trackmine.cli.main import main


def cars(count, sequence="street"):
    """One after another, for a second each."""
    return [Thing(f"{sequence}{n}", "car", frames=range(10 * n, 10 * n + 10), sequence=sequence) for n in range(count)]


def dogs(*starts, length=5, sequence="street"):
    place = {"box": (200, 100, 230, 130), "speed": 0, "sequence": sequence}
    return [Thing(f"dog-{sequence}{start}", "dog", frames=range(start, start + length), **place) for start in starts]


def least_gap(out):
    """The seconds between the nearest training and validation frames of one recording."""
    with (out / "frames.csv").open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    train, val = ([row for row in rows if row["split"] == side] for side in ("train", "val"))
    gaps = (abs(float(a["time"]) - float(b["time"])) for a in train for b in val if a["sequence"] == b["sequence"])
    return min(gaps, default=np.inf)


@pytest.mark.parametrize("form", ["coco", "mot"])
@pytest.mark.parametrize(
    "rare",
    [dogs(0, 40), dogs(60, 90), dogs(165, 195), dogs(*range(0, 100, 10), length=10)],
    ids=["early", "in the middle", "late", "one after another"],
)
def test_a_class_is_on_both_sides_wherever_in_a_recording_it_appears(tmp_path, rare, form):
    run = build_run(tmp_path, cars(20) + rare)
    summary = trackmine.export(run, tmp_path / "out", images=False, format=form)
    assert summary.boxes["dog"].keys() == summary.boxes["car"].keys() == {"train", "val"}
    assert least_gap(tmp_path / "out") >= 2 and summary.shared_tracks == 0


@pytest.mark.parametrize("split", ["auto", "sequence"])
def test_a_recording_that_has_every_class_is_the_one_held_out(tmp_path, split):
    things = [*(car for name in "abcde" for car in cars(1, name)), *dogs(0, sequence="a"), *dogs(0, sequence="b")]
    summary = trackmine.export(build_run(tmp_path, things), tmp_path / "out", images=False, thin=False, split=split)
    assert (summary.split, summary.frames) == ("sequence", {"train": 40, "val": 10})
    assert summary.boxes["dog"] == {"train": 5, "val": 5}


def test_a_class_of_one_recording_validates_on_a_stretch_of_it_unless_recordings_must_stay_whole(tmp_path):
    run = build_run(tmp_path, [*(car for name in "abcde" for car in cars(5, name)), *dogs(0, 40, sequence="a")])
    for split, sides, gap in (("auto", {"train", "val"}, 2), ("sequence", {"train"}, np.inf)):
        summary = trackmine.export(run, tmp_path / "out", images=False, split=split)
        assert summary.boxes["dog"].keys() == sides and least_gap(tmp_path / "out") >= gap


def test_a_lone_track_is_not_cut_in_two_and_the_user_is_told(tmp_path, capsys):
    run = build_run(tmp_path, cars(20) + dogs(0, length=100))
    assert main(["export", str(run.root), "--out", str(tmp_path / "out"), "--no-images"]) == 0
    assert "No validation box of dog" in capsys.readouterr().out
