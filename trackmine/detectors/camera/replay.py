"""The replay buffer: a bounded sample of the stream's frames, labelled anew from what their tracks have since shown."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from scipy.special import expit

from trackmine.detectors.camera.harvest import TrackedBox, TrackedFrame
from trackmine.geometry.boxes import Boxes, points_in, sizes
from trackmine.geometry.flow import sample

CAPACITY = 112  # frames
MIN_ADMISSION = 1 / 8  # of the keyframes of a long stream, so that the sample follows a changing scene
EMPTY_WEIGHT = 3  # frames with no seed may take a third of the room of a class
BACKGROUND_FRAMES = 15
STILL_CORRELATION = 0.9
# The log odds that a detection with a seed's lowest score is right. What never moves may be a mannequin or a poster.
MOVING_PRIOR, STILL_PRIOR = 0.5, -1.5
MAX_VOUCHING = 2.3  # a track's evidence counts up to this, so that a box of which the oracle is unsure ranks lower
_PLACES = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 10)] * 2), -1).reshape(-1, 2)


@dataclass
class ReplayBuffer:
    """Reservoir sampling, balanced by class. Frames between keyframes only fill the room that keyframes leave."""

    frames: list[TrackedFrame] = field(default_factory=list)
    keyframes: int = 0
    """Offered so far."""

    def offer(self, frame: TrackedFrame, random: np.random.Generator) -> None:
        self.keyframes += frame.is_keyframe
        if len(self.frames) >= CAPACITY:
            if not frame.is_keyframe or not (spare := self._spare(frame, random)):
                return
            del self.frames[random.choice(spare)]
        self.frames.append(frame)

    def _spare(self, offered: TrackedFrame, random: np.random.Generator) -> list[int]:
        """The places of the frames that may make way."""
        if between := [place for place, frame in enumerate(self.frames) if not frame.is_keyframe]:
            return between
        shown = [
            {each.track.label for each in frame.boxes.values() if each.track.is_seed}
            for frame in (*self.frames, offered)
        ]
        counts = Counter(label for labels in shown for label in labels)
        *rarest, own = (min(sorted(labels), key=counts.__getitem__, default=None) for labels in shown)
        held = Counter(rarest)
        fullest = max(held, key=lambda label: held[label] * (EMPTY_WEIGHT if label is None else 1))
        if own == fullest and random.random() > max(CAPACITY / self.keyframes, MIN_ADMISSION):
            return []
        return [place for place, label in enumerate(rarest) if label == fullest]

    def certainties(self) -> list[np.ndarray]:
        """For each frame's boxes, the probability that each is an object of its class.

        Half of the evidence is the box's own, and half is its track's. A moving track gives its second best, since
        one detection may be luck. One that is mostly part of the scene's background gives its median.
        """
        backgrounds = {shape: self._background(shape) for shape in {frame.thumbnail.shape for frame in self.frames}}
        stillness = [_is_still(frame.corners, frame, backgrounds[frame.thumbnail.shape]) for frame in self.frames]
        lead: Counter[int] = Counter()
        for frame, still in zip(self.frames, stillness, strict=True):
            lead.update(dict(zip(frame.boxes, (2 * still - 1).tolist(), strict=True)))

        def log_odds(tracked: TrackedBox, is_still: bool) -> float:
            track = tracked.track
            if is_still or lead[track.number] > 0:
                return (tracked.evidence + median(track.evidence)) / 2 + STILL_PRIOR
            return (tracked.evidence + min(track.best[-1], MAX_VOUCHING)) / 2 + MOVING_PRIOR

        return [
            expit([*map(log_odds, frame.boxes.values(), still)])
            for frame, still in zip(self.frames, stillness, strict=True)
        ]

    def _background(self, shape: tuple[int, ...]) -> np.ndarray:
        """The median picture. That of a moving camera is a blur, so nothing in its frames is still."""
        alike = [frame.thumbnail for frame in self.frames if frame.thumbnail.shape == shape]
        return np.median(alike[:: -(-len(alike) // BACKGROUND_FRAMES)], 0).astype(np.uint8)


def _is_still(boxes: Boxes, frame: TrackedFrame, background: np.ndarray) -> np.ndarray:
    """Whether a box, or its upper or lower half, is background: a passer-by and a mannequin may get one box."""
    if not len(boxes):
        return np.zeros(0, bool)
    half = sizes(boxes)[:, 1:] / 2
    parts = boxes, boxes - half * (0, 0, 0, 1), boxes + half * (0, 1, 0, 0)
    return np.any([_matches(part, frame, background) for part in parts], 0)


def _matches(boxes: Boxes, frame: TrackedFrame, background: np.ndarray) -> np.ndarray:
    points = points_in(boxes, _PLACES) * background.shape[0] / frame.pixels.shape[0]
    patches = np.array([sample(picture, points) for picture in (frame.thumbnail, background)], float)
    own, usual = patches - patches.mean(2, keepdims=True)
    return (own * usual).sum(1) > STILL_CORRELATION * np.linalg.norm(own, axis=1) * np.linalg.norm(usual, axis=1)
