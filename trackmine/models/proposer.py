"""Class-agnostic masks for points and boxes, from SAM 2."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import Boxes, centres, sizes
from trackmine.inference.engine import Engine, Int8, Network
from trackmine.inference.weights import Weights

CELL = 16  # pixels
STRIDE = 4  # pixels to a mask logit
WINDOW, WIDE_WINDOW = 12, 32  # cells
LEVELS = 3  # each has cells twice as large as the one before
BATCH = 8
EMBEDDING = 256  # channels

_POINT, _BOX = (1, -1), (2, 3)


@dataclass(frozen=True)
class MaskPredictions:
    """What the decoder gave for N prompts, each in its own window."""

    logits: np.ndarray
    """(N, 4, side, side). Mask 0 is for an unambiguous prompt; 1 to 3 are a point's alternatives, small to large."""
    quality: np.ndarray
    """(N, 4): the IoU that the model expects of each mask."""
    tokens: np.ndarray
    """(N, 5, channels): the decoder's last state, for the IoU and then for each mask."""
    embeddings: np.ndarray
    """(N, rows, columns, channels): the encoder's, over each window."""
    origins: np.ndarray
    """(N, 2): the windows' top left corners, in pixels."""
    strides: np.ndarray
    """(N,): pixels to a logit."""

    def mask(self, prompt: int, mask_index: int, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """One mask over a box of the image, at a size. It is empty outside its window."""
        x, y = sizes(box) / size / self.strides[prompt]
        left, top = (box[:2] - self.origins[prompt]) / self.strides[prompt] + (x / 2 - 0.5, y / 2 - 0.5)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        to_window = np.array([[x, 0, left], [0, y, top]])
        return cv2.warpAffine(self.logits[prompt, mask_index], to_window, size, flags=flags, borderValue=-1.0) > 0


class EncodedImage:
    """An image's features, ready for prompts.

    A prompt is decoded on a window around it, at a twentieth of the cost of the whole image. What is too large for
    a window is seen on a coarser level, whose cells are means of four, and whose masks are rougher.
    """

    def __init__(self, cells: np.ndarray, decoder: Network, wide_decoder: Network) -> None:
        self._decoder, self._wide_decoder = decoder, wide_decoder
        self._wide = np.clip(cells.shape[1::-1], WINDOW, WIDE_WINDOW)
        self._levels = []
        for _ in range(LEVELS):
            lacking = np.maximum(self._wide[::-1] - cells.shape[:2], 0)
            self._levels.append((cells.shape[1::-1], np.pad(cells, [(0, lacking[0]), (0, lacking[1]), (0, 0)], "edge")))
            cells = _coarser(cells)

    def embedding(self, level: int) -> np.ndarray:
        """(rows, columns, channels), with some rows or columns to spare."""
        return self._levels[level][1][..., :EMBEDDING]

    def at_points(self, points: np.ndarray, level: int | np.ndarray = 0) -> MaskPredictions:
        """Predict masks for points, at one level or each at its own."""
        levels = np.full(len(points), level)
        return self._decode(self._decoder, np.array([WINDOW, WINDOW]), np.tile(points, 2), _POINT, levels)

    def at_boxes(self, boxes: Boxes) -> MaskPredictions:
        """Predict masks for boxes that fit the small window. A mask may reach past its box."""
        return self._decode(self._decoder, np.array([WINDOW, WINDOW]), boxes, _BOX, np.zeros(len(boxes), int))

    def at_large_boxes(self, boxes: Boxes) -> MaskPredictions:
        """Predict masks for boxes of any size, in a wide window at the finest level that holds them."""
        needed = np.maximum(sizes(boxes).max(1) / ((WIDE_WINDOW - 2) * CELL), 1)
        levels = np.minimum(np.ceil(np.log2(needed)), LEVELS - 1).astype(int)
        return self._decode(self._wide_decoder, self._wide, boxes, _BOX, levels)

    def in_boxes(self, boxes: Boxes, mask_sizes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """The mask of the object in each box, over that box."""
        small, found = sizes(boxes).max(1) <= (WINDOW - 2) * CELL, dict[int, np.ndarray]()
        for rows, decode in ((np.flatnonzero(small), self.at_boxes), (np.flatnonzero(~small), self.at_large_boxes)):
            if len(rows):
                predictions = decode(boxes[rows])
                for prompt, row in enumerate(rows.tolist()):
                    found[row] = predictions.mask(prompt, 0, boxes[row], mask_sizes[row])
        return [found[row] for row in sorted(found)]

    def _decode(
        self, decoder: Network, window: np.ndarray, prompts: Boxes, kinds: tuple[int, int], levels: np.ndarray
    ) -> MaskPredictions:
        """`window` is columns and rows."""
        scales, origins, windows = 2**levels, np.zeros((len(prompts), 2)), []
        for index, (centre, level) in enumerate(zip(centres(prompts), levels, strict=True)):
            (extent, cells), side = self._levels[level], CELL * 2**level
            x, y = np.clip(np.round(centre / side - window / 2), 0, np.maximum(extent - window, 0)).astype(int)
            windows.append(cells[y : y + window[1], x : x + window[0]])
            origins[index] = x * side, y * side
        corners = ((prompts.reshape(-1, 2, 2) - origins[:, None]) / scales[:, None, None]).astype(np.float32)
        stacked = np.stack(windows)
        logits, quality, tokens = decoder(stacked, corners, np.tile(np.array(kinds, np.int32), (len(prompts), 1)))
        return MaskPredictions(logits, quality, tokens, stacked[..., :EMBEDDING], origins, STRIDE * scales)


class Segmenter:
    def __init__(self, weights: Weights, engine: Engine) -> None:
        if not str(weights.read_json("config.json").get("model_type")).startswith("sam2"):
            raise TrackmineError(f"the model {weights.version.id} cannot be the proposer, which must be a SAM 2 model")
        one_core = replace(engine, spare_cores=None)  # mining runs the encoder beside the decoder instead
        self._encoder = Network("models.proposer_graph:CellEncoder", weights, one_core, int8=Int8("MatMul", _tiles))
        self._decoder = Network("models.proposer_graph:WindowDecoder", weights, engine, BATCH)
        self._wide_decoder = Network("models.proposer_graph:WindowDecoder", weights, engine)
        self.batch = self._encoder.batch

    def __call__(self, images: Sequence[np.ndarray]) -> list[EncodedImage]:
        """Encode one or more RGB images of one size."""
        (cells,) = self._encoder(_tiles(np.stack(images)))
        return [EncodedImage(grid, self._decoder, self._wide_decoder) for grid in cells]


def _tiles(images: np.ndarray) -> np.ndarray:
    """Pad a batch of images, and view it as the encoder takes it."""
    count, height, width, _ = images.shape
    padded = np.pad(images, ((0, 0), (0, -height % 32), (0, -width % 32), (0, 0)), "edge")
    return padded.reshape(count, -(-height // 32), 32, -(-width // 32), 32, 3)


def _coarser(cells: np.ndarray) -> np.ndarray:
    """The same layout as `proposer_graph` describes, at half the resolution."""
    cells = np.pad(cells, ((0, len(cells) % 2), (0, cells.shape[1] % 2), (0, 0)), "edge")
    rows, columns = len(cells) // 2, cells.shape[1] // 2
    blocks = cells.reshape(rows, 2, columns, 2, -1).transpose(0, 2, 1, 3, 4).reshape(rows, columns, 4, -1)
    embedding, middle, fine = np.split(blocks, [EMBEDDING, 2 * EMBEDDING], -1)
    parts = (
        embedding.mean(2),
        middle.reshape(rows, columns, 4, 4, -1).mean(3),
        fine.reshape(rows, columns, 16, 4, -1).mean(3),
    )
    return np.concatenate([part.reshape(rows, columns, -1) for part in parts], -1)
