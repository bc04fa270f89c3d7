"""Score a run's tracks against a user's own labels."""

from trackmine.evaluation.labelled_tracks import score_run
from trackmine.evaluation.tracks import TrackScores
from trackmine.files import Location, PathOrUrl
from trackmine.store.run import Run, open_run


def evaluate_tracks(
    run: PathOrUrl | Run, labels: PathOrUrl, sequence: str | None = None, label: str | None = None
) -> TrackScores:
    """Score a sequence's tracks against KITTI, MOT or VisDrone labels, or an export.

    `label` is the class whose HOTA is given, or "LABELLED=MINED" if the run calls it otherwise.
    """
    return score_run(open_run(run), Location.of(labels), sequence, label)
