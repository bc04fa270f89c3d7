"""The user's names and verdicts."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import duckdb
import pyarrow as pa
import regex

from trackmine.errors import TrackmineError
from trackmine.schemas.tables import NAMES
from trackmine.store.lock import editing_lock
from trackmine.store.overlays import in_sequences, register_ids
from trackmine.store.run import Run, views_of

# `renamed` gives a track its whole category's new name, and leaves it as doubtful as it was.
Verdict = Literal["named", "renamed", "rejected", "junk", "cleared"]
MAX_NAME_LENGTH = 100

_DECISIONS = pa.schema([NAMES.field(column) for column in ("track_id", "verdict", "name")])
# Spaces, marks without a letter, what Unicode tells fonts not to draw, the blank braille cell and the null note head.
_INVISIBLE = regex.compile(r"[\s\p{M}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800\U0001D159]")
_NAMES_IN_A_SUMMARY = 3


class Decision(NamedTuple):
    track_id: str
    verdict: Verdict
    name: str | None = None
    """What the track is, or is not. A rejection without one is of the track's present category, or of its cluster."""


@dataclass(frozen=True)
class Edit:
    """What one command did."""

    changed: int
    """Tracks with a new name, verdict or box."""
    unchanged: int = 0
    """Tracks that had it already, or that keep what the user gave them before."""
    unmatched: int = 0
    """Tracks of the source that have no counterpart, when names are carried."""
    stale: int = 0
    """Tracks that were left out, because they have changed since the user saw them."""
    id: str | None = field(default=None, compare=False)
    """Its `edit` in the table `names`. None if nothing was saved."""
    summary: str = field(default="", compare=False)
    """Such as "named 6 tracks 'bin'"."""
    tracks: tuple[str, ...] = field(default=(), compare=False)
    """The tracks that it added."""


def clean_name(name: str) -> str:
    """Give one spelling to names that look the same, and refuse what cannot be read."""
    cleaned = " ".join(unicodedata.normalize("NFC", name).split())
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned)
    if has_controls or len(cleaned) > MAX_NAME_LENGTH or not _INVISIBLE.sub("", cleaned):
        raise TrackmineError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters; {name[:40]!a} is not")
    return cleaned


def new_name(name: str) -> str:
    """Clean a name that tracks are about to be given."""
    if _INVISIBLE.sub("", cleaned := clean_name(name)).casefold() == "unknown":
        raise TrackmineError("'unknown' stands for the tracks that have no name; choose another, or clear these")
    return cleaned


@contextmanager
def editing(connection: duckdb.DuckDBPyConnection, run: Run) -> Iterator[None]:
    """Hold the turn to edit, with a connection that knows every earlier edit."""
    with editing_lock(run):
        views_of(connection).catch_up()
        yield


def record(run: Run, decisions: Iterable[Decision]) -> Edit:
    """Save decisions as one edit. Those that would change nothing are left out, so repeating an edit is harmless."""
    with run.connect() as connection:
        return record_with(connection, run, decisions)


def record_with(
    connection: duckdb.DuckDBPyConnection, run: Run, decisions: Iterable[Decision], seen: str | None = None
) -> Edit:
    """Save decisions as one edit, on a connection that is open already.

    `seen` is the run's version that the user had before them. Tracks that have changed since are left out.
    """
    asked = set(decisions)
    tracks = {decision.track_id for decision in asked}
    with editing(connection, run):
        stale = set() if seen is None else changed_since(connection, tracks, seen)
        rows = decision_rows(connection, run, [decision for decision in asked if decision.track_id not in stale])
        edit = run.log("names").append(rows) if len(rows) else None
    changed = len(rows["track_id"].unique())
    return Edit(changed, len(tracks) - changed - len(stale), stale=len(stale), id=edit, summary=describe_edit(rows))


def changed_since(connection: duckdb.DuckDBPyConnection, track_ids: Collection[str], version: str) -> set[str]:
    """Find the tracks, among some, that have been edited since a version of the run, or are gone."""
    register_ids(connection, "shown", track_ids)
    changed = connection.execute(
        """
        FROM shown SEMI JOIN (FROM stored.names WHERE file > ?) USING (track_id)
        UNION FROM shown ANTI JOIN tracks USING (track_id)
        """,
        [version.partition(" ")[0]],
    )
    return {track for (track,) in changed.fetchall()}


def decision_rows(connection: duckdb.DuckDBPyConnection, run: Run, decisions: Collection[Decision]) -> pa.Table:
    """Give the rows of `names` for those decisions that change something."""
    spellings: dict[tuple[Verdict, str | None], str] = {
        (verdict, name): clean_name(name) if verdict == "rejected" else new_name(name)
        for verdict, name in {decision[1:] for decision in decisions}
        if name is not None
    }
    tracks, verdicts, _ = zip(*decisions, strict=True) if decisions else ((), (), ())
    names = [spellings.get(decision[1:]) for decision in decisions]
    connection.register("asked", pa.table([tracks, verdicts, names], schema=_DECISIONS))
    if absent := connection.sql("SELECT track_id FROM asked ANTI JOIN tracks USING (track_id) ORDER BY 1").fetchall():
        others = f", nor {len(absent) - 1} more of those given" if absent[1:] else ""
        raise TrackmineError(f"{run.root} has no track {absent[0][0]!r}{others}; nothing was saved")
    # A table of its own, so that the planner knows it is small and never hashes the observations instead.
    connection.execute(
        """
        CREATE OR REPLACE TEMP TABLE changing AS
        SELECT DISTINCT track_id, tracks.sequence, representative_frame AS frame,
            if(asked.verdict = 'renamed' AND coalesce(source, 'user') = 'user', 'named', asked.verdict) AS verdict,
            coalesce(asked.name, CASE WHEN asked.verdict = 'rejected' THEN category END) AS name
        FROM asked JOIN categories AS now USING (track_id) JOIN tracks USING (track_id)
        WHERE CASE asked.verdict
            WHEN 'named' THEN asked.name IS DISTINCT FROM now.name OR source != 'user'
            WHEN 'renamed' THEN asked.name IS DISTINCT FROM category
            WHEN 'junk' THEN now.verdict IS DISTINCT FROM 'junk'
            WHEN 'cleared' THEN now.verdict IS NOT NULL
            ELSE coalesce(NOT list_contains(rejected, coalesce(asked.name, category)), now.verdict IS NULL)
        END
        """
    )
    return connection.sql(
        f"""
        SELECT changing.*, x1, y1, x2, y2 FROM (FROM observations WHERE {in_sequences(connection, "changing")})
        RIGHT JOIN changing USING (track_id, sequence, frame) ORDER BY changing.track_id
        """
    ).to_arrow_table()


def describe_edit(rows: pa.Table) -> str:
    """Say in a few words what an edit's rows of `names` do."""
    tracks, names = defaultdict(set), defaultdict(set)
    for group in rows.group_by(["verdict", "name"]).aggregate([("track_id", "distinct")]).to_pylist():
        tracks[group["verdict"]].update(group["track_id_distinct"])
        names[group["verdict"]].update([group["name"]] if group["name"] else [])
    parts = []
    for verdict, own in sorted(tracks.items()):
        listed = sorted(names[verdict])
        spelt = ", ".join(map(repr, listed)) if len(listed) <= _NAMES_IN_A_SUMMARY else f"{len(listed)} ways"
        count = count_tracks(len(own))
        parts.append(
            {"junk": f"marked {count} as junk", "rejected": f"rejected {count}{' as ' * bool(spelt)}{spelt}"}.get(
                verdict, f"{verdict} {count} {spelt}".rstrip()
            )
        )
    return " and ".join(parts)


def count_tracks(count: int) -> str:
    return f"{count:,} track{'' if count == 1 else 's'}"
