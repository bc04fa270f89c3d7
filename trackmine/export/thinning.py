"""Leaving out frames that add little."""

import numpy as np

from trackmine.geometry.boxes import Boxes, iou


def thin(
    time: np.ndarray, track: np.ndarray, boxes: Boxes, best: np.ndarray, min_interval: float, max_overlap: float
) -> np.ndarray:
    """The times of the frames to keep, from one sequence's observations in the order of time.

    A frame is kept once `min_interval` has passed, if a track is new or has moved since it was last kept. A track
    that falls between kept frames brings the frame at which `best` is true, or else its first.
    """
    _, first_rows, track = np.unique(track, return_index=True, return_inverse=True)
    last_kept = np.zeros((len(first_rows), 4), np.float32)
    seen = np.zeros(len(first_rows), bool)
    kept = []

    def keep(rows: slice) -> None:
        kept.append(time[rows.start])
        last_kept[track[rows]], seen[track[rows]] = boxes[rows], True

    def frame_at(row: int) -> slice:
        return slice(np.searchsorted(time, time[row]), np.searchsorted(time, time[row], "right"))

    row = 0
    while row < len(time):
        rows = frame_at(row)
        row = rows.stop
        if (iou(boxes[rows], last_kept[track[rows]]) <= max_overlap).any():
            keep(rows)
            # The allowance is for clocks like 0.1 * 3, which is not 0.3.
            row = max(row, int(np.searchsorted(time, kept[-1] + min_interval - 1e-6)))
    first_rows[track[best]] = np.flatnonzero(best)
    for row in np.sort(first_rows[~seen]):
        if not seen[track[row]]:
            keep(frame_at(row))
    return np.sort(kept)
