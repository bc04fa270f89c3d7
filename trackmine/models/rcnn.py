"""Faster R-CNN, which runs in detectron2's own environment."""

import json
import os
import subprocess
import weakref
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.geometry.sizes import detector_size
from trackmine.jobs.rcnn_files import DESCRIPTION_FILE
from trackmine.models.conversion import cache_folder
from trackmine.models.detector import Found
from trackmine.models.engine import Engine
from trackmine.models.weights import Weights


def detectron2_environment() -> Path:
    return Path(os.environ.get("TRACKMINE_DETECTRON2") or cache_folder() / "detectron2").expanduser().absolute()


def detectron2_command(*arguments: str) -> list[str]:
    if not (python := detectron2_environment() / "bin/python").is_file():
        raise TrackmineError(
            f"Faster R-CNN needs detectron2, and there is no environment at {detectron2_environment()}; "
            "build it with `make detectron2` in trackmine's source folder, or set TRACKMINE_DETECTRON2 to one"
        )
    return [str(python), "-I", str(files("trackmine.jobs") / "rcnn_entry.py"), *arguments]


class RcnnDetector:
    """Frames go down a pipe to a process that ends when the pipe closes, and each answer is a line of JSON."""

    batch = 1

    def __init__(self, weights: Weights, engine: Engine, enlarge: float = 1.0) -> None:
        described = weights.read_json(DESCRIPTION_FILE)
        self.classes: list[str] = described["classes"]
        self._sides, self._enlarge = described["sides"], enlarge
        precision = "auto" if engine.reduced_precision else "fp32"
        command = detectron2_command("detect", str(weights.folder), engine.device, precision)
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, self._child.communicate)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._find(image) for image in images]

    def _find(self, image: np.ndarray) -> Found:
        assert self._child.stdin and self._child.stdout
        height, width = image.shape[:2]
        size = detector_size(width, height, self._sides, self._enlarge)
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR)
        try:
            self._child.stdin.write(b"%d %d\n" % size + resized.tobytes())
            self._child.stdin.flush()
            rows = json.loads(self._child.stdout.readline())
        except (BrokenPipeError, ValueError):
            raise TrackmineError("detectron2's process ended; its own message is above") from None
        labels, scores, boxes = (np.array([row[column] for row in rows]) for column in range(3))
        return Found(boxes.reshape(-1, 4) * (width, height, width, height), scores, labels.astype(str))
