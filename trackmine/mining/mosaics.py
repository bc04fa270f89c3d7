"""Packs regions of several pictures into a few mosaics, and takes the detections in those back to their pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry.boxes import share_inside, sizes

GAP = 4  # pixels between two tiles. They are black: DETR takes grey for its padding, and then misplaces every box.
EDGE = 2  # pixels. A box that ends so near the edge of its tile is a piece of something that goes on outside.
ON_TILE = 0.8  # of a detection's box


@dataclass(frozen=True)
class Tile:
    image: np.ndarray
    region: np.ndarray
    """A box of the image, in whole pixels."""
    scale: float

    @property
    def size(self) -> np.ndarray:
        return np.maximum((sizes(self.region) * self.scale).astype(int), 1)


class Mosaics:
    """Square pictures that hold all the tiles, tallest first, in rows. No tile may be longer than `side`."""

    def __init__(self, tiles: Sequence[Tile], side: int) -> None:
        self._tiles, self._places = tiles, dict[int, tuple[int, np.ndarray]]()
        self.images: list[np.ndarray] = []
        free: list[tuple[int, int, int, int, int]] = []  # mosaic, left, top, width, height
        for index in sorted(range(len(tiles)), key=lambda index: -tiles[index].size[1]):
            width, height = tiles[index].size.tolist()
            if not (fitting := [room for room in free if room[3] >= width and room[4] >= height]):
                free += (fitting := [(len(self.images), 0, 0, side, side)])
                self.images.append(np.zeros((side, side, 3), np.uint8))
            free.remove(room := min(fitting, key=lambda room: room[3] * room[4]))
            mosaic, x, y, across, down = room
            free += [
                (mosaic, x + width + GAP, y, across - width - GAP, height),
                (mosaic, x, y + height + GAP, across, down - height - GAP),
            ]
            self._places[index] = mosaic, np.array([x, y, x + width, y + height])
            self.images[mosaic][y : y + height, x : x + width] = _picture(tiles[index])

    def unpacked(self, found: Sequence[Detections]) -> list[Detections]:
        """From each mosaic's detections, give each tile's, in the pixels of its own image."""
        unpacked = []
        for index, tile in enumerate(self._tiles):
            mosaic, place = self._places[index]
            own = found[mosaic][share_inside(found[mosaic].boxes, place) > ON_TILE]
            within = (own.boxes - np.tile(place[:2], 2)) / np.tile(tile.size, 2)
            boxes = within.clip(0, 1) * np.tile(sizes(tile.region), 2) + np.tile(tile.region[:2], 2)
            is_inner_edge = tile.region != (0, 0, *tile.image.shape[1::-1])
            is_cut = ((np.abs(boxes - tile.region) * tile.scale < EDGE) & is_inner_edge).any(1)
            unpacked.append(replace(own, boxes=boxes)[~is_cut])
        return unpacked


def _picture(tile: Tile) -> np.ndarray:
    x1, y1, x2, y2 = tile.region
    method = cv2.INTER_AREA if tile.scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(tile.image[y1:y2, x1:x2], tile.size.tolist(), interpolation=method)
