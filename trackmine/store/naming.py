"""Carries out `name`: picks the tracks, or reads a spreadsheet of names, and saves one edit."""

import re
from dataclasses import dataclass, replace
from typing import get_args

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.store.names import Decision, Edit, Verdict, clean_name, new_name, record, record_with
from trackmine.store.picking import tracks_of_cluster, tracks_of_query, tracks_where, whole_categories
from trackmine.store.run import Run
from trackmine.store.user_csv import STANDARD_INPUT, read_user_csv

_VERDICTS: dict[str, Verdict] = {verdict: verdict for verdict in get_args(Verdict)}
_BY_CLASS = re.compile(r"\b(label|category)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Picks:
    """The ways in which `name` is told its tracks. It takes those that any of them picks."""

    clusters: list[int]
    tracks: list[str]
    where: str | None
    sql: str | None
    csv: PathOrUrl | None


def name_tracks(run: Run, picks: Picks, verdict: Verdict, name: str | None) -> Edit:
    """Give a name or a verdict to the picked tracks."""
    sheet = None if not picks.csv else STANDARD_INPUT if picks.csv == "-" else Location.of(picks.csv)
    has_others = bool(picks.clusters or picks.tracks or picks.where or picks.sql)
    if sheet and not has_others and name is None and verdict == "named":
        return record(run, read_decisions(sheet))
    _check(name, verdict)
    if not (has_others or sheet):
        raise TrackmineError("say which tracks: --cluster, --tracks, --where, --sql or --csv")
    listed = {row["track_id"] for row in read_user_csv(sheet, ["track_id"])} - {""} if sheet else set()
    chosen, members, renamed = listed | set(picks.tracks), set(), set()
    given = name if verdict == "named" else None
    with run.connect() as connection:
        for number in picks.clusters:
            members.update(tracks_of_cluster(connection, number, whole=True))
            chosen.update(tracks_of_cluster(connection, number, whole=verdict == "cleared", name=given))
        queried = set(tracks_where(connection, picks.where) if picks.where else ())
        queried.update(tracks_of_query(connection, picks.sql) if picks.sql else ())
        if given and _BY_CLASS.search(f"{picks.where} {picks.sql}"):
            renamed = whole_categories(connection, queried, given) - chosen
        if not (chosen := chosen | queried):
            raise TrackmineError(
                "each track of that cluster has its own name or verdict; pick them with --where 'cluster = N'"
                if members
                else "no track was picked; nothing was saved"
            )
        decisions = (Decision(track, "renamed" if track in renamed else verdict, name) for track in chosen)
        edit = record_with(connection, run, decisions)
    return replace(edit, unchanged=edit.unchanged + len(members - chosen))


def read_decisions(location: Location) -> list[Decision]:
    """Read the columns `track_id`, `name` and, if it is there, `verdict`. A row with only a track id says nothing."""
    decisions: dict[str, tuple[int, Decision]] = {}
    for row in read_user_csv(location, ["track_id", "name"]):
        word = row.get("verdict", "").casefold()
        if not (word or row["name"]):
            continue
        try:
            decision = _decision(row["track_id"], word or "named", row["name"])
            line, earlier = decisions.setdefault(decision.track_id, (row.line, decision))
            if earlier != decision:
                raise TrackmineError(f"line {line} says something else of track {decision.track_id!r}; keep one")
        except TrackmineError as error:
            raise TrackmineError(f"{location}, line {row.line}: {error}") from None
    if not decisions:
        raise TrackmineError(f"{location} names no track: its column `name` is empty")
    return [decision for _, decision in decisions.values()]


def _decision(track_id: str, word: str, name: str) -> Decision:
    if not track_id:
        raise TrackmineError("the track_id is empty")
    if word not in _VERDICTS:
        raise TrackmineError(f"the verdict {word!r} is none of {', '.join(_VERDICTS)}")
    if word in ("named", "renamed"):
        if not name:
            raise TrackmineError(f"the verdict is {word!r}, but the name is empty")
        return Decision(track_id, _VERDICTS[word], new_name(name))
    return Decision(track_id, _VERDICTS[word], clean_name(name) if word == "rejected" and name else None)


def _check(name: str | None, verdict: Verdict) -> None:
    if verdict not in _VERDICTS:
        raise TrackmineError(f"the verdict {verdict!r} is none of {', '.join(_VERDICTS)}")
    if verdict in ("named", "renamed") and name is None:
        raise TrackmineError("give a NAME, or one of --junk, --reject and --clear")
    if verdict in ("junk", "cleared") and name is not None:
        raise TrackmineError(f"the verdict {verdict!r} takes no name; leave out {name!r}")
