"""Names from a spreadsheet."""

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.names import Decision, Verdict, clean_name
from trackmine.store.user_csv import read_user_csv

_VERDICTS: dict[str, Verdict] = {"named": "named", "rejected": "rejected", "junk": "junk", "cleared": "cleared"}


def read_decisions(location: Location) -> list[Decision]:
    """The columns `track_id`, `name` and, if it is there, `verdict`. A row with only a track id says nothing."""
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
    takes_name = word == "named" or (word == "rejected" and name)
    return Decision(track_id, _VERDICTS[word], clean_name(name) if takes_name else None)
