"""Carries out `name`: picks the tracks, or reads a spreadsheet of names, and saves one edit."""

import re
from dataclasses import dataclass, replace
from typing import get_args

import duckdb

from trackmine.errors import TrackmineError
from trackmine.files import Location, PathOrUrl
from trackmine.store.classes import current_names
from trackmine.store.edits import Change, Decision, Edit, Rename, Verdict
from trackmine.store.names import clean_name, new_name
from trackmine.store.picking import (
    cluster_changes,
    tracks_of_cluster,
    tracks_of_query,
    tracks_where,
    whole_categories,
    whole_classes,
)
from trackmine.store.relations import read_rows, register_ids
from trackmine.store.run import Run
from trackmine.store.saving import record, save_edit
from trackmine.store.user_csv import STANDARD_INPUT, read_user_csv

_VERDICTS: dict[str, Verdict] = {verdict: verdict for verdict in get_args(Verdict) if verdict != "dropped"}
_TEXT = re.compile(r"'((?:[^']|'')*)'")
# The words of a query that picks tracks by their class and by nothing else.
_CLASS_WORDS = {"label", "category", "name", "in", "or", "select", "track_id", "from", "tracks", "categories", "where"}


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
    with run.connect() as connection:
        members = {track for number in picks.clusters for track in tracks_of_cluster(connection, number, whole=True)}
        queried = set(tracks_where(connection, picks.where) if picks.where else ())
        queried.update(tracks_of_query(connection, picks.sql) if picks.sql else ())
        if not (picked := listed | set(picks.tracks) | queried | members):
            raise TrackmineError("no track was picked; nothing was saved")
        given = name if verdict == "named" else None
        if picked == members - queried - listed - set(picks.tracks) and not any(
            tracks_of_cluster(connection, number, verdict == "cleared", given) for number in picks.clusters
        ):
            raise TrackmineError(
                "each track of that cluster has its own name or verdict; pick them with --where 'cluster = N'"
            )
        changes = cluster_changes(connection, picks.clusters, verdict, name)
        if given and queried:
            changes += _naming_by_query(connection, queried, f"{picks.where or ''} {picks.sql or ''}", new_name(given))
        else:
            changes += [Decision(track, verdict, name) for track in queried]
        changes += [Decision(track, verdict, name) for track in listed | set(picks.tracks)]
        decisions = {each.track_id: each for each in changes if isinstance(each, Decision)}  # the most direct pick wins
        edit = save_edit(
            connection, run, [*decisions.values(), *(each for each in changes if isinstance(each, Rename))]
        )
    changed = edit.changed - sum(each.verdict == "rejected" != verdict for each in decisions.values())
    return replace(edit, changed=changed, unchanged=max(len(picked) - changed, 0))


def _naming_by_query(connection: duckdb.DuckDBPyConnection, tracks: set[str], query: str, name: str) -> list[Change]:
    """Name the tracks that a query picked.

    Picking a whole class by its name overrides no verdict, and renames the class unless it is the oracle's.
    """
    words = set(re.findall(r"\w+", _TEXT.sub("", query).lower()))
    renamed = whole_categories(connection, tracks, name) if words & {"label", "category"} else {}
    classes = set()
    if words <= _CLASS_WORDS and len(tracks) > 1:  # a name for one object says nothing about its class
        former, quoted = current_names(connection), [text.replace("''", "'") for text in _TEXT.findall(query)]
        classes = whole_classes(connection, tracks).keys() & {former.get(each, each) for each in quoted} - {name}
    changes: list[Change] = [Rename(each, name) for each in sorted(classes)]
    concerned = classes | set(renamed.values())
    register_ids(connection, "queried_ids", tracks)
    for row in read_rows(connection, "FROM categories SEMI JOIN queried_ids USING (track_id)"):
        track, is_users = row["track_id"], row["source"] == "user"
        if row["category"] in classes or (classes and is_users) or (concerned and row["verdict"] == "junk"):
            continue
        if concerned.isdisjoint(row["rejected"]):
            changes.append(Decision(track, "renamed" if track in renamed else "named", name))
        elif not classes and name not in (row["category"], *row["rejected"]):
            changes.append(Decision(track, "rejected", name))
    return changes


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
