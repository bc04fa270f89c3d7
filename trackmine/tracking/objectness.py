"""How likely a segment is a whole object: a logistic probe on what the segmenter has already computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit

from trackmine.geometry.boxes import sizes
from trackmine.inference.weights import Weights
from trackmine.tracking.segments import Segment

PROBES = Path(__file__).with_name("objectness.safetensors")  # made by scripts/fit_objectness.py
SHAPE_ONLY, CELLS = "shape", " cells"
FLAT_LENGTH = 100  # pixels, from which a flat patch in the ground is an object. A shorter one is a stain.


@dataclass(frozen=True)
class Objectness:
    weights: np.ndarray
    """For the first so many of a segment's `inputs`: a row for those shorter than `FLAT_LENGTH`, and one for others."""
    cell_weights: np.ndarray | None = None
    """(levels, 1 + channels), for one cell of the encoder's output."""

    @classmethod
    def of(cls, proposer: Weights) -> "Objectness":
        """Get the probes that were fitted on this checkpoint's features, or else the one that reads only shapes."""
        probes, key = load_file(PROBES), checkpoint_key(proposer)
        return cls(probes[key], probes[key + CELLS]) if key in probes else cls(probes[SHAPE_ONLY])

    def __call__(self, segments: Sequence[Segment]) -> np.ndarray:
        rows = (self.weights[int(sizes(each.box).max() >= FLAT_LENGTH)] for each in segments)
        return expit([inputs(each)[: len(row)] @ row for each, row in zip(segments, rows, strict=True)])

    def of_cells(self, embedding: np.ndarray, level: int) -> np.ndarray:
        """Give each cell of (rows, columns, channels) the chance that a prompt there finds an object.

        Without a probe, all are taken to be certain, and the unusual ones more so.
        """
        if self.cell_weights is None:
            return 1 + np.linalg.norm(embedding - embedding.mean((0, 1)), axis=-1)
        return expit(self.cell_weights[level, 0] + embedding @ self.cell_weights[level, 1:])


def inputs(segment: Segment) -> np.ndarray:
    return np.concatenate([[1], segment.shape, segment.features.ravel()])


def checkpoint_key(proposer: Weights) -> str:
    return proposer.fingerprint(("*.safetensors",))
