"""A model's folder, which changes only once all of its jobs have finished."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from trackmine.detectors.riders import BICYCLE, CYCLIST, PERSON, RULE_FILE
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.ownership import OwnedFolder
from trackmine.training.parts import ModelPart
from trackmine.training.results import TRACK_USES, PartResults, render_page
from trackmine.training.usability import ClassResult

RECORD, PAGE = "training.json", "report/index.html"
_RESULTS = "results-2.json"  # a part that was kept with fewer fields is trained again


@dataclass(frozen=True)
class Trained:
    model: Location
    gallery: Location
    results: list[ClassResult]


@dataclass(frozen=True)
class FinishedPart:
    """One detector's files and its validation, kept apart from any model."""

    folder: Location

    def exists(self) -> bool:
        return (self.folder / _RESULTS).exists()

    def results(self) -> PartResults:
        return TypeAdapter(PartResults).validate_json((self.folder / _RESULTS).read_bytes())

    def store(self, files: Location, names: Sequence[str], results: PartResults) -> None:
        """The results come last, and vouch for the files."""
        _copy(files, self.folder, names)
        (self.folder / _RESULTS).write_bytes(json.dumps(asdict(results)).encode())


def reserve(out: Location, parts: Sequence[ModelPart]) -> None:
    """Refuse, before any work, a folder in which the model would replace anything but a model."""
    folder = OwnedFolder(out)
    if out.filesystem.isfile(out.path) or ((owned := folder.owned()) and RECORD not in owned):
        raise TrackmineError(f"{out} holds something that `train` did not write; choose another --out")
    folder.claim(_files(parts))


def published(out: Location, key: str, parts: Sequence[ModelPart]) -> Trained | None:
    """The model that is there, if it is whole and is the result of these very jobs."""
    if not all((out / name).exists() for name in _files(parts)):
        return None
    try:
        record = json.loads((out / RECORD).read_bytes())
        results = TypeAdapter(list[ClassResult]).validate_python(record["held_out"])
        return Trained(out, out / PAGE, results) if record["key"] == key else None
    except (ValueError, KeyError, TypeError):
        return None


def publish(
    out: Location, parts: Sequence[ModelPart], finished: Sequence[FinishedPart], record: dict[str, Any]
) -> Trained:
    """The record goes first and comes back last. The parts are kept until then, so a repeat recovers from a kill."""
    by_part = [each.results() for each in reversed(finished)]
    results, page = [result for each in by_part for result in each.results], render_page(out.name, by_part)
    (out / RECORD).remove()
    for part, source in zip(parts, finished, strict=True):
        _copy(source.folder, out, part.files)
    if RULE_FILE in _files(parts):
        (out / RULE_FILE).write_bytes(json.dumps({CYCLIST: [PERSON, BICYCLE]}).encode())
    (out / PAGE).write_bytes(page)
    OwnedFolder(out).keep_only(_files(parts))
    held_out = [asdict(each) | {"usable": each.usable} for each in results]
    tracks = {use: dict(pair for each in by_part for pair in each.tracks.get(use, {}).items()) for use in TRACK_USES}
    (out / RECORD).write_bytes(json.dumps(record | {"tracks": tracks, "held_out": held_out}, indent=1).encode())
    return Trained(out, out / PAGE, results)


def _files(parts: Sequence[ModelPart]) -> list[str]:
    rule = [RULE_FILE] * any(part.cyclists_by_rule for part in parts)
    return [*(name for part in parts for name in part.files), *rule, RECORD, PAGE]


def _copy(source: Location, target: Location, names: Sequence[str]) -> None:
    for name in names:
        with (target / name).staged() as path:
            (source / name).download(path)
