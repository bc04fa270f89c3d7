"""A job's models, loaded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import av
import cv2
import numpy as np

from trackmine.models.embedder import Embedder, load_embedder
from trackmine.models.engine import Engine
from trackmine.models.oracle import Oracle
from trackmine.models.segmenter import Segmenter
from trackmine.models.weights import find_weights
from trackmine.schemas.jobs import MiningJob
from trackmine.sources.demo import demo_clip


@dataclass(frozen=True)
class Models:
    oracle: Oracle
    segmenter: Segmenter
    embedder: Embedder
    on_gpu: bool

    @classmethod
    def load(cls, job: MiningJob, device: str) -> "Models":
        engine = Engine(device, job.execution.precision == "auto")
        weights = {role: find_weights(model.id, model.revision) for role, model in job.models.items()}
        return cls(
            Oracle(weights["oracle"], engine, job.settings.oracle_pixels, job.settings.hide_class, street_scenes),
            Segmenter(weights["proposer"], engine),
            load_embedder(weights["embedder"], engine),
            device != "cpu",
        )


def street_scenes() -> Iterator[np.ndarray]:
    """What int8 is calibrated on, the same for every run: the demo clip, also with the hard light that it lacks."""
    with av.open(str(demo_clip())) as clip:
        for frame in islice(clip.decode(video=0), 10, None, 40):
            yield (image := frame.to_ndarray(format="rgb24"))
            yield cv2.addWeighted(image, 2, image, 0, -100)
