"""Score a run's tracks against a user's own labels."""

from pathlib import PurePosixPath

import numpy as np

from trackmine.errors import TrackmineError
from trackmine.evaluation.track_labels import TrackedBoxes, read_track_labels
from trackmine.evaluation.tracks import TrackScores, score_tracks
from trackmine.files import Location, PathOrUrl
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.store.run import Run, open_run


def evaluate_tracks(
    run: PathOrUrl | Run, labels: PathOrUrl, sequence: str | None = None, label: str | None = None
) -> TrackScores:
    """Only the frames that the run holds are scored. `label` is the class whose HOTA is given."""
    opened, file = open_run(run), Location.of(labels)
    truth = read_track_labels(file)
    name = _labelled_sequence(opened, file, sequence)
    frames = opened.query("SELECT frame FROM frames WHERE sequence = ?", [name])["frame"].to_numpy()
    if not np.isin(truth.frames, frames).any():
        raise TrackmineError(f"{file} labels none of the frames that the run has of {name}")
    chosen = (label or ("person" if truth.style == "mot" else "car")).casefold()
    return score_tracks(mined_boxes(opened, name), truth, frames, chosen)


def mined_boxes(run: Run, sequence: str) -> TrackedBoxes:
    rows = run.query(
        """
        SELECT frame, dense_rank() OVER (ORDER BY track_id) AS id, lower(coalesce(label, '')) AS label, x1, y1, x2, y2
        FROM observations JOIN tracks USING (track_id, sequence) WHERE sequence = ?
        """,
        [sequence],
    )
    boxes = np.column_stack([rows[edge].to_numpy() for edge in BOX_COLUMNS]).astype(float)
    return TrackedBoxes(rows["frame"].to_numpy(), rows["id"].to_numpy(), rows["label"].to_numpy().astype(str), boxes)


def _labelled_sequence(run: Run, file: Location, asked: str | None) -> str:
    names = run.query("SELECT sequence FROM sequences ORDER BY sequence")["sequence"].to_pylist()
    if asked is not None:
        fitting = [name for name in names if name == asked]
    else:
        stem = PurePosixPath(file.name).stem
        fitting = names if len(names) == 1 else [name for name in names if name in (stem, f"{stem}_sync")]
    if len(fitting) != 1:
        raise TrackmineError(
            f"say with --sequence which one {file.name} labels: {', '.join(names[:20]) or 'none is mined'}"
        )
    return fitting[0]
