"""What is never a discovery: the ground, the sky and the recording car's bonnet."""

from dataclasses import dataclass

import cv2
import numpy as np

from trackmine.detectors.protocol import Detections
from trackmine.geometry import masks
from trackmine.geometry.boxes import sizes
from trackmine.geometry.ground import heights
from trackmine.models.proposer import EncodedImage
from trackmine.tracking.views import Scene, View

GROUND_BAND = 0.1  # metres, plus a centimetre for every two metres of depth
OVERHEAD = 2.5  # metres
MAX_OBJECT_HEIGHT = 6.0  # metres from the ground to an object's middle
MAX_OBJECT_DEPTH = 60.0  # metres
MOVING = 1.0  # pixels of flow, in the bottom half's median, at which a camera is under way


@dataclass(frozen=True)
class Background:
    """Masks at the size of a view's `small`."""

    ground: np.ndarray
    sky: np.ndarray
    sky_colour: np.ndarray | None
    measured: bool
    """Whether the ground comes from stereo. If not, it is the segmenter's guess, which swallows thin posts."""

    def standing(self, view: View, box: np.ndarray) -> float:
        """Score how near a box's foot is to the ground: 1 on it, falling towards 0 with each box height between."""
        rows, columns = masks.pixel_bounds(box * view.shrink, *self.ground.shape[::-1])
        below = self.ground[rows.stop - 1 :, columns].mean(1) > 0.3
        return float(np.exp(-below.argmax() / (rows.stop - rows.start))) if below.any() else 0.0

    def rules_out(self, view: View, box: np.ndarray, mask: np.ndarray) -> bool:
        small = box * view.shrink
        ground, sky, ignored = (
            masks.values_under(each, small, mask).mean() for each in (self.ground, self.sky, view.ignore)
        )
        colours = masks.values_under(view.small, small, mask)
        width, height = sizes(box)
        if ignored > 0.2 or sky > 0.5 or (box[3] > view.size[1] - 4 and width > 2 * height):
            return True
        if (
            self.sky_colour is not None
            and np.abs(colours - self.sky_colour).max(1).mean() < 25
            and masks.solidity(mask) < 0.9
        ):
            return True  # a scrap of sky between leaves or roofs
        if self.measured:
            return ground > 0.6
        around = view.small[masks.pixel_bounds(small + np.array([-3, -3, 3, 3]), *view.small.shape[1::-1])]
        is_paint = colours.mean() > around.mean()
        return ground > 0.6 and (is_paint or height < 1.3 * width)


def find_background(view: View, encoded: EncodedImage) -> Background:
    zones = height_zones(view)
    sky = _sky(view)
    colour = np.median(view.small[sky], 0) if sky.any() else None
    return Background(_guess_ground(view, encoded) if zones is None else zones[0], sky, colour, zones is not None)


def height_zones(view: View) -> tuple[np.ndarray, np.ndarray] | None:
    """Mask the ground, and what lies over 2.5 m above it. None without a ground plane."""
    if view.stereo is None or view.stereo.ground is None:
        return None
    above = heights(view.stereo.rig.points(view.stereo.depth), view.stereo.ground)
    depth = np.minimum(view.stereo.depth, MAX_OBJECT_DEPTH)
    return (above < GROUND_BAND + 0.005 * depth) & (view.stereo.depth < MAX_OBJECT_DEPTH), above > OVERHEAD


def within_reach(view: View, position: np.ndarray | None) -> bool:
    """Tell whether a position is near and low enough to matter. Without stereo, all are."""
    if position is None or view.stereo is None or view.stereo.ground is None:
        return True
    return bool(position[2] < MAX_OBJECT_DEPTH and heights(position, view.stereo.ground) < MAX_OBJECT_HEIGHT)


def find_bonnet(scene: Scene, detections: list[Detections]) -> np.ndarray:
    """Mask the foot of the image, where it stays still while the camera moves or the oracle calls it a car."""
    height, width = scene[0].ignore.shape
    rise = np.zeros(width)
    speeds = [cv2.magnitude(*cv2.split(view.forward.vectors[height // 2 :])[:2]) for view in scene[::2] if view.forward]
    moving = [speed < 0.15 * typical for speed in speeds if (typical := np.median(speed[::8, ::8])) > MOVING]
    if len(moving) >= 3:
        still = cv2.blur(np.mean(moving, 0, np.float32), (width // 8, 1)) > 0.5
        rise = np.cumprod(still[::-1], 0).sum(0).clip(max=height // 3)
    for found in detections:
        for x1, y1, x2, y2 in found.boxes[found.objectness > 0.5] * scene[0].shrink:
            if y2 > 0.97 * height and x2 - x1 > 0.8 * width and y1 > 0.7 * height:
                rise = np.maximum(rise, height - y1)
    return np.arange(height)[::-1, None] < rise


def _sky(view: View) -> np.ndarray:
    """Mask the smooth, bright, white or blue regions that reach the top of the image."""
    red, green, blue = cv2.split(view.small)
    smooth = cv2.morphologyEx(blue, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 12
    open_air = smooth & (blue > 130) & (blue >= np.maximum(red, green) * 0.97)
    _, regions, statistics, _ = cv2.connectedComponentsWithStats(open_air.astype(np.uint8), connectivity=4)
    is_sky = (statistics[:, cv2.CC_STAT_TOP] < 3) & (statistics[:, cv2.CC_STAT_AREA] > 0.002 * regions.size)
    is_sky &= statistics[:, cv2.CC_STAT_HEIGHT] < 0.9 * len(regions)  # a plain backdrop reaches the bottom too
    return is_sky[regions] & open_air


def _guess_ground(view: View, encoded: EncodedImage) -> np.ndarray:
    """Merge the wide masks that several points along the foot of the image agree on."""
    (width, height), size = view.size, view.small.shape[1::-1]
    foot = height * (1 - view.ignore[:, size[0] // 2].mean())
    points = np.array([(x * width, y * foot) for y in (0.8, 0.93) for x in np.linspace(0.1, 0.9, 8)])
    predictions, votes = encoded.at_points(points, level=1), np.zeros(size[::-1], int)
    for prompt, mask_index in enumerate(predictions.quality.argmax(1)):
        mask = predictions.mask(prompt, mask_index, np.array([0, 0, width, height]), size)
        is_wide = mask.any(0).sum() * 2 > min(0.5 * width, 300)
        votes += mask & (is_wide and predictions.quality[prompt, mask_index] > 0.5 and not mask[: size[1] // 7].any())
    return votes > 1
