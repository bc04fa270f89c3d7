"""Turns the renaming of classes into rows, and tells when naming some tracks is such a renaming."""

from collections.abc import Collection, Iterable, Mapping

import duckdb
import pyarrow as pa

from trackmine.errors import TrackmineError
from trackmine.store.classes import current_names
from trackmine.store.edits import Decision, Rename
from trackmine.store.names import did_you_mean
from trackmine.store.picking import ORACLE_CLASSES_SQL
from trackmine.store.relations import read_rows
from trackmine.store.track_rows import Row

_CLASSES_SQL = """
    SELECT name FROM (
        SELECT unnest(list_append(rejected, category)) AS name FROM categories
        UNION SELECT label FROM approved_frames UNION SELECT label FROM answers
    ) WHERE name IS NOT NULL
"""


def require_classes(connection: duckdb.DuckDBPyConnection, names: Iterable[str]) -> set[str]:
    """Refuse a name that is no class of the run, and give all that are."""
    present = {name for (name,) in connection.sql(_CLASSES_SQL).fetchall()}
    if absent := sorted(set(names) - present):
        raise TrackmineError(f"there is no class {absent[0]!r}{did_you_mean(absent[0], present)}")
    return present


def implied_renames(connection: duckdb.DuckDBPyConnection, decisions: Collection[Decision]) -> list[Rename]:
    """Find the user's classes whose tracks all get one other name.

    Giving another name to a class's only track fixes a mistake, and says nothing about the class.
    """
    if len(given := [each for each in decisions if each.verdict in ("named", "renamed")]) < 2:
        return []
    connection.register(
        "given", pa.table({"track_id": [each[0] for each in given], "new": [each[2] for each in given]})
    )
    found = connection.sql(
        f"""
        SELECT category, min(new) FROM categories LEFT JOIN given USING (track_id) GROUP BY category
        HAVING count(*) > 1 AND count(new) = count(*) AND min(new) = max(new) AND category != min(new)
            AND bool_and(source != 'oracle') AND category NOT IN ({ORACLE_CLASSES_SQL})
        """
    )
    return [Rename(*row) for row in found.fetchall()]


def rename_rows(
    connection: duckdb.DuckDBPyConnection, renames: Iterable[Rename], used: Collection[str]
) -> tuple[list[Row], list[Row]]:
    """Give an edit's rows of `renames`, and the rows of `names` that go with them.

    `used` are the names that the edit gives to tracks. If one is a class's former name, a new class takes it up.
    """
    targets: dict[str, str] = {}
    for each in renames:
        if each.name != each.new_name and targets.setdefault(each.name, each.new_name) != each.new_name:
            raise TrackmineError(f"the class {each.name!r} cannot get two names; nothing was saved")
    rows, taken = [], require_classes(connection, targets) - targets.keys() if targets else set()
    for name, new_name in sorted(targets.items()):
        labelled = connection.execute("SELECT 1 FROM stored.tracks WHERE label = ? LIMIT 1", [name]).fetchall()
        rows.append({"name": name, "new_name": new_name, "merged": new_name in taken, "of_oracle": bool(labelled)})
        taken.add(new_name)
    former = current_names(connection)
    rows += [
        {"name": name, "new_name": name, "merged": False, "of_oracle": False}
        for name in sorted(former.keys() & set(used))
    ]
    if not rows:
        return [], []
    marks = [{"verdict": "class", "name": row["new_name"]} for row in rows]
    return rows, marks + _unaffected(connection, targets, former.keys() & {row["new_name"] for row in rows})


def _unaffected(
    connection: duckdb.DuckDBPyConnection, targets: Mapping[str, str], reused: Collection[str]
) -> list[Row]:
    """Say again what some tracks are, where the new names would otherwise change that.

    A named track may have been rejected for a class that its own now merges with. A model's track may bear, in the
    model's files, a former name that is now taken up.
    """
    rows = []
    for track in read_rows(
        connection,
        """
        SELECT track_id, tracks.sequence, category, rejected, source, found.label
        FROM categories JOIN tracks USING (track_id) LEFT JOIN stored.findings AS found USING (track_id)
        WHERE source = 'user' AND name IS NOT NULL AND rejected != [] OR source = 'model' AND found.label != category
        """,
    ):
        name, key = (
            targets.get(track["category"], track["category"]),
            {each: track[each] for each in ("track_id", "sequence")},
        )
        if track["source"] == "user" and name in (targets.get(each, each) for each in track["rejected"]):
            rows.append(key | {"verdict": "named", "name": name})
        elif track["source"] == "model" and track["label"] in reused and track["label"] != name:
            rows.append(key | {"verdict": "renamed", "name": name})
    return rows
