"""Outlines the exported boxes with SAM, and keeps the outlines in the run for the next export."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from trackmine.cores import usable_threads
from trackmine.export.dataset import Dataset, ExportedImage
from trackmine.geometry import masks
from trackmine.geometry.boxes import Boxes
from trackmine.inference.engine import Engine
from trackmine.inference.weights import fetch_weights
from trackmine.models.proposer import Segmenter
from trackmine.schemas.settings.execution import EngineSettings
from trackmine.sources.digests import digest
from trackmine.store.run import Run
from trackmine.tracking.outlines import outline_box, run_proposer

MIN_IOU = 0.1  # of an outline's box with the exported one. The best fitting outline is taken


class BoxMasks:
    """A mask lies within its box. Where SAM sees no object there, it is the whole box.

    `contents` has a digest of each sequence's recording.
    """

    def __init__(self, run: Run, dataset: Dataset, contents: Mapping[str, str], settings: EngineSettings) -> None:
        self._run, self._dataset, self._settings, self._proposer = run, dataset, settings, run_proposer(run)
        self._files = {
            name: run.work / "export" / "masks" / digest(content, self._proposer) for name, content in contents.items()
        }
        self._found: dict[str, dict[str, masks.Rle | None]] = {
            name: json.loads(file.read_bytes()) if file.exists() else {} for name, file in self._files.items()
        }
        self._unsaved: str | None = None

    def lacks(self, image: ExportedImage) -> bool:
        return any(key not in self._found[image.sequence] for key in self._boxes(image))

    def measure(self, image: ExportedImage, pixels: np.ndarray) -> None:
        """Outline an image's boxes. Give the images of one sequence together."""
        if self._unsaved != image.sequence:
            self._save()
        self._unsaved, found = image.sequence, self._found[image.sequence]
        found |= {key: self._outline(pixels, box) for key, box in self._boxes(image).items() if key not in found}

    def finish(self) -> tuple[list[masks.Rle], int]:
        """Give a mask for each of the data set's rows, and count those that are only their box."""
        self._save()
        every, plain = [], 0
        for image in self._dataset.images:
            for box in image.scaled(self._dataset.rows["box"][self._dataset.span(image)]):
                mask = self._found[image.sequence][_key(image, box)]
                plain += mask is None
                every.append(mask or masks.encode(np.ones((1, 1), bool), box, image.width, image.height))
        return every, plain

    @cached_property
    def _segmenter(self) -> Segmenter:
        weights = fetch_weights(self._proposer.id, self._proposer.revision or None)
        return Segmenter(weights, replace(Engine.choose(self._settings, usable_threads()), int8=True))

    def _boxes(self, image: ExportedImage) -> dict[str, Boxes]:
        return {_key(image, box): box for box in image.scaled(self._dataset.rows["box"][self._dataset.span(image)])}

    def _outline(self, pixels: np.ndarray, box: Boxes) -> masks.Rle | None:
        if not (outline := outline_box(self._segmenter, pixels, box, MIN_IOU)):
            return None
        height, width = pixels.shape[:2]
        canvas = np.zeros((height, width), bool)
        masks.paint(canvas, outline.box, outline.mask)
        inside = canvas[masks.pixel_bounds(box, width, height)]
        return masks.encode(inside, box, width, height) if inside.any() else None

    def _save(self) -> None:
        if self._unsaved is not None:
            with suppress(OSError):  # the run may be read-only
                content = json.dumps(self._found[self._unsaved]).encode()
                self._files[self._unsaved].write_bytes(content, self._run.staging)


def _key(image: ExportedImage, box: Boxes) -> str:
    return digest(image.locator, box.round(1).tolist())
