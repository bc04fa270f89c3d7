"""Detectors see anamorphic frames at the shape in which they are shown, and boxes stay in stored pixels."""

from fractions import Fraction

import numpy as np
import pytest

import trackmine
from tests.export.stand_in import ColourDetector
from tests.recordings import write_video
from tests.runs import COLOURS, HEIGHT, WIDTH, Thing, build_run, write_rows
from trackmine.detectors.camera.seeds import RunSeeds
from trackmine.detectors.camera.streaming import _picture
from trackmine.detectors.frames import detect_in_frames
from trackmine.editing import audit
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.training.launch import parse_settings
from trackmine.training.parts import plan_parts

STORED, SHOWN = (40, 60, 46, 72), (80, 60, 92, 72)  # of a square, in pixels that are twice as wide as high


class Squares(ColourDetector):
    def _detect(self, image):
        found = super()._detect(np.where(image[..., :1] > 160, np.uint8(COLOURS[0]), 0).astype(np.uint8))
        width, height = (found.boxes[:, 2:] - found.boxes[:, :2]).T
        return found[np.abs(width - height) <= 1]


@pytest.fixture
def clip(tmp_path):
    picture = np.full((HEIGHT, WIDTH, 3), 100, np.uint8)
    picture[STORED[1] : STORED[3], STORED[0] : STORED[2]] = 220

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    [sequence], _ = find_sequences(
        [str(write_video(tmp_path / "a.mov", [picture] * 2, prepare=widen))], SourceSettings()
    )
    return sequence


@pytest.fixture
def run(tmp_path, clip):
    run = build_run(tmp_path, [Thing("square", frames=range(2), box=STORED, speed=0, sequence=clip.name)])
    frames = run.table("frames").sort_by("frame").to_pylist()
    rows = [row | {"locator": frame.locator} for row, frame in zip(frames, read_sequence(clip), strict=True)]
    write_rows(run, "frames", "sequence-0", rows)
    run = run.save_manifest(run.manifest.model_copy(update={"sequences": [clip]}))
    trackmine.name(run, "tile", tracks="square")
    return run


def test_a_detector_sees_a_square_as_a_square_and_its_box_is_in_stored_pixels(clip):
    for _, image, found in detect_in_frames(Squares({"tile": 0}), read_sequence(clip)):
        assert image.shape[:2] == (HEIGHT, WIDTH) and found.boxes == pytest.approx(np.array([STORED]), abs=0.5)


def test_training_sees_a_square_as_a_square_with_its_box_on_it(run):
    dataset = plan_parts([run], (), parse_settings({"detector": "compact", "held_out": 0}))[0].dataset
    pictures = {each.image: each for read in dataset.pictures for each in read()}
    assert dataset.window < 1 and len(dataset.examples) == 2
    for example in dataset.examples:
        _, frame, (left, top, right, bottom) = pictures[example.image]
        [found] = Squares({"tile": 0})([frame[top:bottom, left:right]])
        assert example.boxes("positive") * ((right - left, bottom - top) * 2) == pytest.approx(found.boxes, abs=1)
        window = np.reshape(dataset.places[example.image].window, (2, 2))  # by which the teacher's questions are placed
        stored = example.boxes("positive").reshape(2, 2) * (window[1] - window[0]) + window[0]
        assert stored.ravel() == pytest.approx(STORED, abs=0.6)


def test_a_camera_learns_from_the_same_picture_with_a_runs_boxes_on_it(run, clip):
    image, mined = (
        _picture(next(read_sequence(clip))),
        clip.model_copy(update=run.table("sequences").select(["fingerprint"]).to_pylist()[0]),
    )
    with RunSeeds(run, ["tile"], [mined]).detections(mined) as seeds:
        assert seeds(0, image).boxes.tolist() == [list(SHOWN)]
    assert Squares({"tile": 0})([image])[0].boxes == pytest.approx(np.array([SHOWN]), abs=1)


def test_an_audit_shows_a_model_the_same_picture(run, clip, monkeypatch):
    monkeypatch.setattr(audit, "find_detector", str)
    monkeypatch.setattr(audit, "open_detector", lambda *_: Squares({"tile": 0}))
    with run.connect() as connection:
        [[found]] = audit._detect(run, connection, "model", [(clip.name, 0)], ["tile"])
    assert np.multiply(found.box, (WIDTH, HEIGHT) * 2) == pytest.approx(STORED, abs=0.5)
