"""Where a frame is known to show none of the taught classes."""

import cv2
import numpy as np
from pycocotools import mask as coco

from trackmine.geometry.masks import Mask, Rle
from trackmine.training.runtime.examples import GRID


def measured_background(ground: Rle, overhead: Rle) -> Mask:
    """The paper's rule: the ground, and what lies more than 2.5 m above it."""
    either = coco.decode(coco.merge([ground, overhead]))
    return cv2.resize(either * np.uint8(255), (GRID, GRID), interpolation=cv2.INTER_AREA) > 127


def background_outside(top: float, bottom: float) -> Mask:
    """The rule with no ground plane: the rows above and below those in which the recording's objects appear.

    An object that was missed lies among the others, so no place between these two shares of the height is background.
    """
    edges = np.arange(GRID + 1) / GRID
    return np.tile(((edges[1:] <= top) | (edges[:-1] >= bottom))[:, None], GRID)
