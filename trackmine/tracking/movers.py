"""Motion proposals: tracks of what moves against the background. They need no model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trackmine.geometry import masks
from trackmine.geometry.alignment import steady_stretches
from trackmine.geometry.association import associate
from trackmine.geometry.boxes import centres, intersections, iou, share_inside, sizes
from trackmine.schemas.recordings import Span
from trackmine.schemas.settings.mining import TrackingSettings
from trackmine.schemas.tracks import Detection, Track
from trackmine.tracking.appearance import describe_boxes, on_object
from trackmine.tracking.blobs import Blob, find_spots
from trackmine.tracking.detections import MAX_IGNORED
from trackmine.tracking.positions import locate
from trackmine.tracking.preprocessing import tick
from trackmine.tracking.scenes import Scene, View
from trackmine.tracking.schedule import is_large
from trackmine.tracking.segments import mask_size
from trackmine.tracking.subtraction import STRONG, subtract

MIN_STRETCH = 8  # views, for their median to be a background
MAX_BLOBS = 200  # in a view. More are rain, snow or waves.
LEAP = 0.06  # of the picture's diagonal, beyond its own length: how far from its expected place an object is sought
PATIENCE = 0.5  # seconds that a track waits for its next blob, unless another blob covers it
MIN_TRAVEL = 3.0  # pixels, against the background
BESIDE, HEAVIER = 0.3, 5.0  # of a blob's length; times the mass of its reflection
SHARPNESS = 0.35, 0.7  # of a track's blobs, at which it has none and all of its score
HALF_SURE = 3  # blobs, at which a track has half of its score
DETECTION_SECONDS = 0.4  # between the blobs that keep their mask and appearance


@dataclass
class _Path:
    """One object's blobs, by the index of their view."""

    blobs: dict[int, Blob] = field(default_factory=dict)
    last: int = 0
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """Pixels a view."""

    @property
    def boxes(self) -> np.ndarray:
        return np.array([blob.box for blob in self.blobs.values()])

    def add(self, index: int, blob: Blob) -> None:
        if self.blobs:
            self.velocity = (centres(blob.box) - centres(self.blobs[self.last].box)) / (index - self.last)
        self.blobs[index], self.last = blob, index


def find_movers(scene: Scene, span: Span, settings: TrackingSettings, dropped: Counter[str]) -> list[Track]:
    """Track whatever moves while the camera is steady, however weakly. Detections are on the span's own views.

    A large, clear change that keeps its place may be an object that was put down, or only a light. It gets a score of
    0, so that the models are shown it and decide. `dropped` counts what each rule leaves out.
    """
    stretches = list(steady_stretches([view.small for view in scene], ~scene[0].ignore))
    if max(map(len, stretches)) < MIN_STRETCH:
        return []
    stretches = [warps * (1, 1, 1 / scene[0].shrink[0]) for warps in stretches]
    found = list(_blobs(scene, stretches))
    dropped["frames with too many moving regions to track, as in rain"] += sum(len(own) > MAX_BLOBS for own in found)
    found = [own if len(own) <= MAX_BLOBS else [] for own in found]
    paths = _link(scene, found, settings.occlusion_seconds)
    owned = [path for path in paths if any(span.owns(scene[index].time) for index in path.blobs)]
    moving, standing = list[_Path](), list[_Path]()
    for path in owned:
        (moving if _travel(path, stretches) >= MIN_TRAVEL else standing).append(path)
    tracks = [_track(path, scene, span, _score(path)) for path in moving if not _is_reflection(path, found)]
    dropped["regions that change but keep their place"] += len(standing)
    dropped["moving regions that keep beside a far stronger one, as a shadow does"] += len(moving) - len(tracks)
    clear = [path for path in standing if len(path.blobs) > 1 and _score(path) >= settings.min_objectness]
    return tracks + list(filter(is_large, (_track(path, scene, span, 0) for path in clear)))


def _blobs(scene: Scene, stretches: list[np.ndarray]) -> Iterator[list[Blob]]:
    """Where the camera moves too much for a background, a track can still go on as a spot."""
    views = iter(scene)
    for warps in stretches:
        own = [next(views) for _ in warps]
        images = [view.image for view in own]
        found = subtract(images, warps) if len(warps) >= MIN_STRETCH else map(find_spots, images)
        for view, blobs in zip(own, found, strict=True):
            yield [blob for blob in blobs if not _is_ignored(view, blob)]


def _is_ignored(view: View, blob: Blob) -> bool:
    return bool(view.ignore[masks.pixel_bounds(blob.box * view.shrink, *view.ignore.shape[::-1])].mean() > MAX_IGNORED)


def _link(scene: Scene, found: list[list[Blob]], max_hidden: float) -> list[_Path]:
    """Link blobs by distance and size. Overlap would not do: a small bird moves several lengths between two views."""
    paths: list[_Path] = []
    waiting, leap = list[_Path](), LEAP * np.hypot(*scene[0].size)
    for index, blobs in enumerate(found):
        boxes = np.array([blob.box for blob in blobs]).reshape(-1, 4)
        ends = np.array([path.blobs[path.last].box for path in waiting]).reshape(-1, 4)
        moved = np.array([path.velocity * (index - path.last) for path in waiting]).reshape(-1, 1, 2)
        offsets = centres(boxes) - centres(ends)[:, None]
        misses = np.minimum(np.linalg.norm(offsets, axis=-1), np.linalg.norm(offsets - moved, axis=-1))
        before, after = sizes(ends).max(1)[:, None], sizes(boxes).max(1)
        unseen = np.array([scene[index].time - scene[path.last].time for path in waiting])
        costs = misses / (before + leap) + np.abs(np.log(before / after)) / 2 + 0.2 * unseen.clip(max=1)[:, None]
        pairs = {column: waiting[row] for row, column in associate(costs, 1.0)}
        # Two objects that touch are one blob, and the path that did not get it waits for them to part.
        covered = share_inside(ends[:, None], boxes[None]).max(1, initial=0) > 0.3
        patient = unseen <= np.where(covered, max_hidden, PATIENCE)
        new = {column: _Path() for column in range(len(blobs)) if column not in pairs}
        for column, path in (pairs | new).items():
            path.add(index, blobs[column])
        waiting = [path for path, waits in zip(waiting, patient, strict=True) if waits or path.last == index]
        waiting, paths = [*waiting, *new.values()], [*paths, *new.values()]
    return paths


def _travel(path: _Path, stretches: list[np.ndarray]) -> float:
    """Measure how far both sides of its box move against the background, in the steady stretch where that is most.

    A lamp that flickers changes its size, and keeps its place.
    """
    farthest, start = 0.0, 0
    for warps in stretches:
        rows = [index for index in path.blobs if start <= index < start + len(warps)]
        if len(rows) > 1 and len(warps) >= MIN_STRETCH:
            own, corners = warps[np.subtract(rows, start)], np.array([path.blobs[row].box for row in rows])
            places = np.linalg.solve(own[:, :, :2], corners.reshape(-1, 2, 2).transpose(0, 2, 1) - own[:, :, 2:])
            farthest = max(farthest, np.ptp(places, axis=0).min(1).max())
        start += len(warps)
    return farthest


def _is_reflection(path: _Path, found: list[list[Blob]]) -> bool:
    """Tell whether it mostly keeps beside a far heavier blob, as a reflection, a shadow or a wake does."""

    def is_beside(blob: Blob, other: Blob) -> bool:
        around = other.box + BESIDE * sizes(other.box).max() * np.array([-1, -1, 1, 1])
        return other.mass > HEAVIER * blob.mass and bool(intersections(around, blob.box))

    return bool(np.mean([any(is_beside(own, other) for other in found[at]) for at, own in path.blobs.items()]) > 0.5)


def _score(path: _Path) -> float:
    """Score how much it is like an object: it stands out clearly, keeps its size, and is found in view after view."""
    count, shapes = len(path.blobs), path.boxes - np.tile(centres(path.boxes), 2)
    strength, sharpness = np.median([(blob.strength, blob.sharpness) for blob in path.blobs.values()], 0)
    # Before clutter, a blob is often only a piece of its object, and its outline is then no edge of the picture.
    clarity = min(1, strength / STRONG) * np.interp(sharpness, SHARPNESS, (0, 1))
    unbroken = np.mean(np.diff([*path.blobs]) == 1)
    steadiness = np.median(iou(shapes[1:], shapes[:-1]))
    return float(clarity * np.sqrt(steadiness) * unbroken * count / (count + HALF_SURE))


def _track(path: _Path, scene: Scene, span: Span, score: float) -> Track:
    boxes, detections = path.boxes, []
    owned = [index for index in path.blobs if span.owns(scene[index].time)]
    spread = {tick(scene[index].time, DETECTION_SECONDS): index for index in reversed(owned)}
    for index in sorted({*spread.values(), owned[-1]}):
        view, box = scene[index], path.blobs[index].box
        mask = masks.resize(path.blobs[index].mask, *mask_size(box))
        descriptor = on_object(describe_boxes(view, box[None])[0], mask)
        detections.append(Detection(view.time, box, score, False, {}, descriptor, locate(view, box, mask), mask))
    times = np.array([scene[index].time for index in path.blobs])
    return Track(tuple(detections), times, boxes, np.ones_like(boxes), np.ones(len(times)), outer_weight=1.0)
