"""`trackmine name`."""

import argparse
import csv
import sys
from typing import Any

from trackmine.errors import TrackmineError

_DONE = {"named": "Named", "rejected": "Rejected", "junk": "Marked as junk", "cleared": "Cleared"}
_PICKS = ("cluster", "tracks", "where", "sql", "csv")


def configure_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("name", metavar="NAME", nargs="?", help="What the tracks are.")
    which = parser.add_argument_group("which tracks")
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    which.add_argument("--cluster", metavar="N", type=int, help="A cluster. Several are merged by the name.", **many)
    which.add_argument("--tracks", "--track", metavar="ID", help="Track ids.", **many)
    which.add_argument("--where", metavar="CONDITION", help="SQL on the columns of tracks, categories and clusters.")
    which.add_argument("--sql", metavar="QUERY", help="A query that gives a column track_id.")
    which.add_argument("--csv", metavar="FILE", help="The columns track_id and, without NAME, name. - reads a pipe.")
    instead = parser.add_argument_group("instead of naming").add_mutually_exclusive_group()
    for flag, verdict, meaning in (
        ("--reject", "rejected", "They are not NAME. Without NAME, they do not belong in their category or cluster."),
        ("--junk", "junk", "They are not objects."),
        ("--clear", "cleared", "Forget their names and verdicts."),
    ):
        instead.add_argument(flag, dest="verdict", action="store_const", const=verdict, default="named", help=meaning)
    instead.add_argument("--undo", action="store_true", help="Take back the latest edit.")
    instead.add_argument("--redo", action="store_true", help="Bring back the edit that was undone last.")
    instead.add_argument("--from", dest="source", metavar="RUN", help="Carry names from a run of the same video.")
    instead.add_argument("--suggest", action="store_true", help="List tracks that look like named ones, as CSV.")
    instead.add_argument("--accept-suggestions", action="store_true", help="Save those, or only those for NAME.")


def execute_name(arguments: argparse.Namespace) -> int:
    from trackmine.api.name import carry_names, name, redo, undo
    from trackmine.store.names import count_tracks

    picks = {pick: getattr(arguments, pick) for pick in _PICKS}
    whole_run = arguments.undo or arguments.redo or arguments.source
    if (whole_run or arguments.suggest or arguments.accept_suggestions) and any(picks.values()):
        raise TrackmineError("--undo, --redo, --from, --suggest and --accept-suggestions take no choice of tracks")
    if whole_run and arguments.name is not None:
        raise TrackmineError("--undo, --redo and --from take no NAME")
    if arguments.suggest or arguments.accept_suggestions:
        return _suggest(arguments)
    if arguments.undo or arguments.redo:
        done, edit = ("Undid", undo(arguments.run)) if arguments.undo else ("Redid", redo(arguments.run))
        print(f"{done} the edit that {edit.summary}.")
        return 0
    if arguments.source:
        done, edit = "Carried names to", carry_names(arguments.source, arguments.run)
    else:
        done, edit = _DONE[arguments.verdict], name(arguments.run, arguments.name, verdict=arguments.verdict, **picks)
    print(
        f"{done} {count_tracks(edit.changed)}"
        + (f"; {edit.unchanged:,} kept the name or verdict that they had" if edit.unchanged else "")
        + (f"; {edit.unmatched:,} of the source have no counterpart here" if edit.unmatched else "")
        + "."
    )
    return 0


def _suggest(arguments: argparse.Namespace) -> int:
    from trackmine.api.suggest import suggest_names
    from trackmine.store.names import count_tracks
    from trackmine.store.user_csv import as_cell

    found = suggest_names(arguments.run, arguments.name, accept=arguments.accept_suggestions)
    if arguments.accept_suggestions:
        print(f"Named {count_tracks(len(found))}.")
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(("track_id", "name", "distance"))
        writer.writerows((as_cell(track), as_cell(name), distance) for track, name, distance in found)
    return 0
