"""Turns a span's frames into scenes for the tracker: thinned in time, shrunk, with flow and stereo."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.egomotion import estimate_motion
from trackmine.geometry.flow import Flow, continuity, flow_both_ways
from trackmine.geometry.ground import fit_ground
from trackmine.geometry.stereo import Rig
from trackmine.schemas.recordings import Calibration
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.sources.source import Frame, Size
from trackmine.tracking.scenes import Scene, Stereo, View

MIN_SIDE = 64  # pixels at the working size; flow needs a few patches across
MIN_CHANGE, FLOW_MARGIN = 6, 16  # grey levels between two views; pixels around such a change
MIN_CUT = 0.02  # of the picture changes at a cut
GROUND_STEP = 6  # pixels between the points that a plane is fitted to
MIN_FLICKER = 3  # cuts in a row, which are no longer edits but noise, a strobe or a slide show
MAX_NOISE_STRUCTURE = 0.1  # of an image's contrast: what is left of it, at most, when noise is shrunk to 8 × 8


def tick(time: float, period: float) -> int:
    """Count periods from the sequence's start, so that every shard picks the same frames."""
    return math.floor(time / period + 0.05)  # forgives a clock that rounds to the millisecond


def working_size(frame: Frame, pixels: int) -> Size:
    """Give the size of the frame with square pixels, shrunk to no more than so many."""
    width, height = frame.width * frame.pixel_aspect, frame.height
    scale = min(1.0, math.sqrt(pixels / (width * height)))
    return max(MIN_SIDE, round(width * scale)), max(MIN_SIDE, round(height * scale))


def preprocess(frames: Iterable[Frame], calibration: Calibration | None, settings: MiningSettings) -> Iterator[View]:
    """Make about `tracking_rate` views a second, and those of the frames on both sides of each cut.

    A view that starts a scene has no backward flow.
    """
    last, cuts = None, 0
    for group in _groups(frames, settings):
        views = [_view(group[-1], calibration, settings)]
        cuts = cuts + 1 if last and not _connect(last, views[0], settings) else 0
        if last and cuts and len(group) > 1 and (cuts <= MIN_FLICKER or is_photograph(views[0])):
            # The cut lies somewhere among the frames that were skipped.
            views = [_view(frame, calibration, settings) for frame in group[:-1]] + views
            for before, after in pairwise([last, *views]):
                _connect(before, after, settings)
        yield from views
        last = views[-1]


def is_photograph(view: View) -> bool:
    """Tell whether a view is worth mining alone: it is an image file of its own, and shows more than noise."""
    if not view.is_file:
        return False
    grey = cv2.cvtColor(view.small, cv2.COLOR_RGB2GRAY)
    by_chance = 1.5 * math.sqrt(8 * 8 / grey.size)  # a mean of n pixels of white noise keeps 1 / √n of their spread
    structure = cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA).std()
    return bool(structure > max(MAX_NOISE_STRUCTURE, by_chance) * grey.std())


def split_scenes(views: Iterable[View]) -> list[Scene]:
    scenes: list[Scene] = []
    for view in views:
        if view.backward is None:
            scenes.append([])
        scenes[-1].append(view)
    return [_posed(scene) for scene in scenes]


def _groups(frames: Iterable[Frame], settings: MiningSettings) -> Iterator[list[Frame]]:
    """Split frames into runs to skip, each ended by one to track."""
    group: list[Frame] = []
    last_tick = None
    for frame in frames:
        group.append(frame)
        if (now := tick(frame.time, 1 / settings.tracking_rate)) != last_tick:
            yield group
            group, last_tick = [], now
    if group:
        yield group


def _view(frame: Frame, calibration: Calibration | None, settings: MiningSettings) -> View:
    width, height = working_size(frame, settings.working_pixels)
    image, size = frame.read((width, height)), (width // 2, height // 2)
    small = cv2.resize(image[: 2 * size[1], : 2 * size[0]], size, interpolation=cv2.INTER_AREA)
    ignore = np.zeros(size[::-1], bool) if frame.ignore is None else masks.resize(frame.ignore, *size)
    view = View(frame.time, (frame.width, frame.height), image, small, ignore, is_file=frame.file is not None)
    if frame.read_pair and calibration and calibration.baseline:
        rig = _rig(calibration, (frame.width, frame.height), size)
        depth = np.where(ignore, np.float32("nan"), rig.depth(*frame.read_pair(size)))
        lower = rig.points(depth, GROUND_STEP)[size[1] // 2 // GROUND_STEP :]
        view.stereo = Stereo(rig, depth, fit_ground(lower.reshape(-1, 3)), frame.pose)
    return view


@lru_cache(maxsize=1)
def _rig(calibration: Calibration, full_size: Size, size: Size) -> Rig:
    matrix = np.array([[calibration.fx, 0, calibration.cx], [0, calibration.fy, calibration.cy], [0, 0, 1]])
    lens = None
    if given := calibration.lens:
        lens = np.reshape(given.matrix, (3, 3)), np.array(given.distortion), np.reshape(given.rotation, (3, 3))
    return Rig.scaled(matrix, calibration.baseline or 0.0, full_size, size, lens)


def _connect(before: View, after: View, settings: MiningSettings) -> bool:
    """Give two views the flow between them, if they are of one scene."""
    if after.time - before.time > settings.gap_seconds + 1e-6 or before.size != after.size:
        return False
    first, second = (cv2.cvtColor(view.small, cv2.COLOR_RGB2GRAY) for view in (before, after))
    changed = cv2.absdiff(cv2.blur(first, (3, 3)), cv2.blur(second, (3, 3))) > MIN_CHANGE
    forward, backward = _flow_around(changed, first, second)
    # A bird may be all the detail that a sky has, and too quick for flow.
    if changed.mean() > MIN_CUT and continuity(first, second, forward, ~before.ignore) < settings.min_continuity:
        return False
    before.forward, after.backward = forward, backward
    return True


def _flow_around(changed: masks.Mask, first: np.ndarray, second: np.ndarray) -> tuple[Flow, Flow]:
    """Compute flow both ways. Before a camera that stands, that is needed only around what has changed."""
    around = cv2.dilate(changed.view(np.uint8), np.ones((2 * FLOW_MARGIN + 1,) * 2, np.uint8))
    regions = [
        cv2.boundingRect(each) for each in cv2.findContours(around, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    if sum(width * height for *_, width, height in regions) > first.size / 2:
        return flow_both_ways(first, second)
    forward, backward = (Flow(np.zeros((*first.shape, 2), np.float32), np.ones(first.shape, bool)) for _ in range(2))
    for x, y, width, height in regions:
        # The solver needs a few patches across, which a region at the picture's edge may not have.
        window = tuple(
            slice(max(0, min(low, side - 2 * FLOW_MARGIN)), max(low + length, 2 * FLOW_MARGIN))
            for low, length, side in zip((y, x), (height, width), first.shape, strict=True)
        )
        parts = flow_both_ways(first[window].copy(), second[window].copy())
        for whole, part in zip((forward, backward), parts, strict=True):
            whole.offsets[window], whole.reliable[window] = part.offsets, part.reliable
    return forward, backward


def _posed(scene: Scene) -> Scene:
    """Estimate the poses of stereo views from flow, unless odometry gave them all."""
    if all(view.stereo is None or view.stereo.pose is not None for view in scene):
        return scene
    pose, motion = np.eye(4), np.eye(4)
    for view in scene:
        if view.stereo:
            view.stereo.pose = pose
            estimate = estimate_motion(view.stereo.rig, view.stereo.depth, view.forward) if view.forward else None
            motion = motion if estimate is None else estimate  # a vehicle keeps going
        pose = pose @ motion
    return scene
