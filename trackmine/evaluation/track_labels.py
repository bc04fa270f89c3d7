"""Labelled tracks, in KITTI's tracking format or in MOTChallenge's."""

import math
import re
from dataclasses import dataclass

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.user_csv import read_user_text

DONT_CARE = "dontcare"
DISTRACTOR = "distractor"  # MOT's people who are neither to be found nor to be blamed for
_MOT_DISTRACTORS = {2, 7, 8, 12}
_KITTI = re.compile(r"(\S+)\s+(\S+)\s+([^\W\d].*?)((?:\s+[-+.\d]\S*){14,15})")

_Row = tuple[float, float, str, float, float, float, float, float, float]


@dataclass(frozen=True)
class TrackedBoxes:
    """One entry for each box. Frames count from 0, and classes are in lower case."""

    frames: np.ndarray
    ids: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray


@dataclass(frozen=True)
class TrackLabels(TrackedBoxes):
    truncation: np.ndarray
    occlusion: np.ndarray
    style: str
    """kitti or mot: whose rules apply."""


def read_track_labels(file: Location) -> TrackLabels:
    text = read_user_text(file)
    lines = [(number, line.strip().rstrip(",;")) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if lines and lines[0][1].casefold().startswith("frame"):
        del lines[0]
    if not lines:
        raise TrackmineError(f"{file} holds no labels")
    style = "kitti" if _KITTI.fullmatch(_spaced(lines[0][1])) else "mot"
    rows, seen = [], set[tuple[float, float]]()
    for number, line in lines:
        try:
            row = _kitti_row(_spaced(line)) if style == "kitti" else _mot_row(line)
            _check(row, seen)
        except ValueError as error:
            raise TrackmineError(f"{file}, line {number}: {error}; it reads {line[:80]!r}") from None
        rows.append(row)
    frames, ids, classes, truncation, occlusion, *edges = (np.array(column) for column in zip(*rows, strict=True))
    return TrackLabels(
        frames.astype(int), ids.astype(int), classes, np.column_stack(edges), truncation, occlusion, style
    )


def _spaced(line: str) -> str:
    """The same cells with spaces between. An empty one becomes a word, so that the others keep their places."""
    separator = next(
        (each for each in ";\t" if each in line), "," if line.count(",") >= max(5, line.count(" ") - 3) else None
    )
    return " ".join(cell.strip().strip('"') or "empty" for cell in line.split(separator))


def _kitti_row(line: str) -> _Row:
    if not (match := _KITTI.fullmatch(line)):
        raise ValueError("a KITTI label has a frame, an id, a class and 14 or 15 numbers")
    truncation, occlusion, _, x1, y1, x2, y2 = map(float, match[4].split()[:7])
    return (
        float(match[1]),
        float(match[2]),
        " ".join(match[3].casefold().split()),
        truncation,
        occlusion,
        x1,
        y1,
        x2,
        y2,
    )


def _mot_row(line: str) -> _Row:
    try:
        frame, identity, x, y, width, height, *rest = map(float, _spaced(line).split())
    except ValueError:
        raise ValueError("this is neither KITTI's format nor MOT's plain numbers: frame, id, x, y, w, h") from None
    if frame < 1:
        raise ValueError("MOT counts frames from 1")
    # Since MOT16 the rest is: consider, class, visibility. Before, it was: consider, and a place in the world.
    kind = rest[1] if len(rest) == 3 and rest[1] in range(1, 14) and 0 <= rest[2] <= 1 else 1
    counted = kind == 1 and (not rest or rest[0] != 0)
    name = "person" if counted else DISTRACTOR if kind in _MOT_DISTRACTORS else DONT_CARE
    return frame - 1, identity, name, 0, 0, x, y, x + width, y + height


def _check(row: _Row, seen: set[tuple[float, float]]) -> None:
    frame, identity, name, *numbers = row
    if not all(map(math.isfinite, (frame, identity, *numbers))) or frame % 1 or identity % 1 or frame < 0:
        raise ValueError("frames and ids must be whole numbers, and the rest finite")
    if numbers[4] < numbers[2] or numbers[5] < numbers[3]:
        raise ValueError("the box has a negative size")
    if name != DONT_CARE and (frame, identity) in seen:
        raise ValueError(f"id {identity:.0f} is in this frame twice")
    seen.add((frame, identity))
