"""The crops and thumbnails that a run keeps, so that it can be looked at without its video."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.boxes import context_square, sizes
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.tracks import Track
from trackmine.tracking.propagation import BORDER
from trackmine.tracking.scenes import Scene, View

CROP_SIDE, CROP_QUALITY = 128, 90
CONTEXT_SIDE, CONTEXT_QUALITY = 160, 80
THUMBNAIL_SIDE, THUMBNAIL_QUALITY = 640, 65
CROP_MARGIN = 0.05  # of a box's size, on each side
TINY = 24  # pixels. A shorter box is cropped with its surroundings.
# A far view is a blur that neither a person nor a model can name, so it needs this length or share of the longest.
CLEAR_LENGTH, CLEAR_SHARE = 48, 0.7
CROP_SPACING = 1.0  # seconds of a track for each crop


def choose_crops(track: Track, scene: Scene, settings: MiningSettings) -> list[tuple[View, np.ndarray]]:
    """Choose the view and box that show the track best, in each of a few stretches of its life."""
    # Its box is tight where it was measured. A still object's repeated detections would give the same crop again.
    seen = {detection.box.tobytes(): detection.time for detection in track.detections}
    views = [view for view in scene if view.time in seen.values()]
    lengths = sizes(track.boxes_at(np.array([view.time for view in views]))).max(1)
    views = list(compress(views, lengths >= min(CLEAR_LENGTH, CLEAR_SHARE * lengths.max())))
    times = np.array([view.time for view in views])
    boxes = track.boxes_at(times)
    whole = (np.abs(boxes - (0, 0, *views[0].size)) >= BORDER).all(1)
    worth = np.minimum(sizes(boxes), CROP_SIDE).prod(1) ** 0.25 * np.where(whole, 1, 0.5)
    count = min(settings.crops, len(views), 1 + int((times[-1] - times[0]) / CROP_SPACING))
    best = [stretch[worth[stretch].argmax()] for stretch in np.array_split(np.arange(len(views)), count)]
    return [(views[index], boxes[index]) for index in best]


def representative(embeddings: Sequence[np.ndarray], total: np.ndarray | None = None) -> int:
    """Find the crop that stands for a track: the one whose unit embedding is nearest to the mean.

    `total` is the sum over all of the track's crops, where `embeddings` holds only some.
    """
    direction = np.sum(embeddings, 0) if total is None else total
    return int(np.argmax([embedding @ direction for embedding in embeddings]))


def crop_jpeg(image: np.ndarray, box: np.ndarray) -> bytes:
    """Cut out the tight crop, which is what is embedded. A tiny object is told only by its size and outline."""
    if sizes(box).max() < TINY:
        return _jpeg(context_crop(image, box), CROP_SIDE, CROP_QUALITY)
    margin = CROP_MARGIN * np.tile(sizes(box), 2) * (-1, -1, 1, 1)
    return _jpeg(image[masks.pixel_bounds(box + margin, *image.shape[1::-1])], CROP_SIDE, CROP_QUALITY)


def context_jpeg(image: np.ndarray, box: np.ndarray, scale: np.ndarray | float = 1.0) -> bytes:
    return _jpeg(context_crop(image, box, scale), CONTEXT_SIDE, CONTEXT_QUALITY)


def context_crop(image: np.ndarray, box: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Cut out the box's `context_square`, repeating the frame's edge where it reaches past that.

    `scale` multiplies a box of `image` into one of the stored frame, in which the square is defined.
    """
    square = context_square(box * scale) / scale
    side = max(1, round(sizes(square).max()))
    x, y = sizes(square) / side
    to_image = np.array([[x, 0, square[0] + x / 2 - 0.5], [0, y, square[1] + y / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def thumbnail_jpeg(image: np.ndarray) -> bytes:
    return _jpeg(image, THUMBNAIL_SIDE, THUMBNAIL_QUALITY)


def _jpeg(image: np.ndarray, longest: int, quality: int) -> bytes:
    if (scale := longest / max(image.shape[:2])) < 1:
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))
    return encoded.tobytes()


def decode_jpeg(jpeg: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
