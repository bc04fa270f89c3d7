"""A detector of the coloured boxes in tests/runs.py, which takes the place of a trained one in this process."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import cv2
import numpy as np

from tests.runs import COLOURS
from trackmine.autolabelling import detecting
from trackmine.detectors.protocol import Detections
from trackmine.files import Location
from trackmine.inference.engine import Engine
from trackmine.pipeline.dispatch import Dispatcher
from trackmine.training import launch
from trackmine.transforms import autolabel_steps
from trackmine.workers.failures import TaskFailed

LOOK_ALIKE = 5  # the kind of thing that it takes for any class, with a lower score


class ColourDetector:
    batch = 2

    def __init__(self, kinds):
        self.classes, self._kinds, self.thresholds = list(kinds), list(kinds.values()), np.full(len(kinds), 0.5)

    def __call__(self, images):
        return [self._detect(image) for image in images]

    def _detect(self, image):
        rows = [
            (x, y, x + width, y + height, index, score)
            for index, kind in enumerate(self._kinds)
            for colour, score in ((kind, 0.7), (LOOK_ALIKE, 0.55))
            for x, y, width, height, _ in _patches(image, colour)
        ]
        found = np.array(rows, float).reshape(-1, 6)
        return Detections.one_class_each(found[:, :4], found[:, 5], found[:, 4], self.classes)


def _patches(image, kind):
    return cv2.connectedComponentsWithStats(cv2.inRange(image, COLOURS[kind], COLOURS[kind]))[2][1:]


@dataclass
class StandIn:
    """`learns` has the kind of thing that training learns for each name, and `usable` is its verdict on them."""

    folder: object
    learns: dict = field(default_factory=lambda: {"bin": 2})
    usable: bool | None = True
    trainings: list = field(default_factory=list)
    frames: int = 0
    """That any detector has been run on."""
    fails_on: int | None = None
    """A frame whose shard fails."""

    def model(self, **kinds):
        folder = self.folder / "-".join(f"{name}{kind}" for name, kind in kinds.items())
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(kinds))
        (folder / "model.safetensors").write_text(json.dumps(kinds))
        return folder

    def install(self, monkeypatch):
        monkeypatch.setattr(detecting, "open_detector", lambda files, _: ColourDetector(files.read_json("config.json")))
        monkeypatch.setattr(Dispatcher, "load_models", lambda *_: 1)
        monkeypatch.setattr(autolabel_steps, "run_task", self._run_task)
        monkeypatch.setattr(launch, "named_class_detector", self._train)
        return self

    def _run_task(self, job, task, log, frames=0):
        if frames and any(number == self.fails_on for number, *_ in task.shard.frames):
            raise TaskFailed("its worker ran out of memory")
        self.frames += frames
        return detecting.AutolabelWorker(job, Engine())(task, lambda share: None)

    def _train(self, run, settings, progress):
        self.trainings.append(settings)
        results = [SimpleNamespace(name=name, usable=self.usable, advice="Name more.") for name in self.learns]
        return SimpleNamespace(model=Location.of(self.model(**self.learns)), results=results)
