"""A frame as the tracker sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trackmine.geometry.flow import Flow
from trackmine.geometry.stereo import Rig


@dataclass
class Stereo:
    rig: Rig
    depth: np.ndarray
    ground: np.ndarray | None
    pose: np.ndarray | None
    """From the camera to a world that holds for one scene of one shard."""


@dataclass
class View:
    """Boxes are in the pixels of `image`. Flow and depth are at the size of `small`, which is half of that."""

    time: float
    full_size: tuple[int, int]
    image: np.ndarray
    small: np.ndarray
    ignore: np.ndarray
    """True where nothing is to be mined, at the size of `small`."""
    forward: Flow | None = None
    backward: Flow | None = None
    stereo: Stereo | None = None
    is_file: bool = False
    """The frame is an image file of its own."""

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def enlarge(self) -> np.ndarray:
        """Give the factors that turn a box of `image` into a box of the stored frame."""
        return np.tile(np.divide(self.full_size, self.size), 2)

    @cached_property
    def shrink(self) -> np.ndarray:
        """Give the factors that turn a box of `image` into a box of `small`."""
        return np.tile(np.divide(self.small.shape[1::-1], self.size), 2)


Scene = list[View]  # consecutive views with no cut or gap between them
