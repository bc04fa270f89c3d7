"""Naming and correcting tracks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.store import names
from trackmine.store.names import Decision, Edit, Verdict
from trackmine.store.names_csv import read_decisions
from trackmine.store.picking import tracks_of_cluster, tracks_of_query, tracks_where
from trackmine.store.run import Run, open_run
from trackmine.store.user_csv import read_user_csv


def name(
    run: PathOrUrl | Run,
    name: str | None = None,
    *,
    verdict: Verdict = "named",
    cluster: int | Sequence[int] = (),
    tracks: str | Sequence[str] = (),
    where: str | None = None,
    sql: str | None = None,
    csv: PathOrUrl | None = None,
) -> Edit:
    """Give a name or a verdict to the tracks that any of the other arguments picks, as one edit.

    Naming two clusters alike merges them. A `csv` alone brings its own names, in the columns `track_id` and `name`.
    """
    opened = open_run(run)
    clusters = list(cluster) if isinstance(cluster, Sequence) else [int(cluster)]
    chosen = {tracks} if isinstance(tracks, str) else set(tracks)
    picks = bool(clusters or chosen or where or sql)
    if csv and not picks and name is None and verdict == "named":
        return names.record(opened, read_decisions(Location.of(csv)))
    _check(name, verdict)
    if not (picks or csv):
        raise TrackmineError("say which tracks: --cluster, --tracks, --where, --sql or --csv")
    if csv:
        chosen |= {row["track_id"] for row in read_user_csv(Location.of(csv), ["track_id"])} - {""}
    members: set[str] = set()
    with opened.connect() as connection:
        for number in clusters:
            members.update(tracks_of_cluster(connection, number, whole=True))
            chosen.update(tracks_of_cluster(connection, number, whole=verdict == "cleared"))
        chosen.update(tracks_where(connection, where) if where else ())
        chosen.update(tracks_of_query(connection, sql) if sql else ())
    if not chosen:
        raise TrackmineError(
            "each track of that cluster has its own name or verdict; pick them with --where 'cluster = N'"
            if members
            else "no track was picked; nothing was saved"
        )
    edit = names.record(opened, (Decision(track, verdict, name) for track in chosen))
    return replace(edit, unchanged=edit.unchanged + len(members - chosen))


def undo(run: PathOrUrl | Run) -> Edit:
    """Take back the latest edit that still stands."""
    return names.undo(open_run(run))


def carry_names(source: PathOrUrl | Run, target: PathOrUrl | Run) -> Edit:
    """Copy names and verdicts to another run of the same video, by their boxes."""
    return names.carry_names(open_run(source), open_run(target))


def _check(name: str | None, verdict: Verdict) -> None:
    if verdict not in get_args(Verdict):
        raise TrackmineError(f"the verdict {verdict!r} is none of {', '.join(get_args(Verdict))}")
    if verdict == "named" and name is None:
        raise TrackmineError("give a NAME, or one of --junk, --reject and --clear")
    if verdict in ("junk", "cleared") and name is not None:
        raise TrackmineError(f"the verdict {verdict!r} takes no name; leave out {name!r}")
