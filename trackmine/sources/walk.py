"""Walks a folder, and offers what it holds to each kind of recording."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from trackmine.files import Location
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.images import folders as images
from trackmine.sources.kinds import Found, SourceKind, attempt, attempt_each
from trackmine.sources.listing import Entry, list_folder, natural_key, real_path
from trackmine.sources.prober import Prober
from trackmine.sources.registry import KINDS, kind_for_file
from trackmine.sources.source import Unusable


@dataclass
class Walk:
    """A walk over the inputs of one call."""

    settings: SourceSettings
    excluded: set[str]
    """The real paths of the output folder and of the ignore mask, which are not recordings."""
    prober: Prober
    _open: set[str] = field(default_factory=set)

    def folder(self, folder: Location) -> Iterator[Found]:
        real = real_path(folder)
        if real in self.excluded or real in self._open:
            return
        self._open.add(real)  # a link may lead back to a folder above it
        try:
            yield from self._recognise(folder, list_folder(folder))
        except Unusable as fault:
            yield fault.problem
        self._open.remove(real)

    def file(self, file: Location) -> list[Found]:
        """What a file holds. One whose name no kind claims is tried as a video."""
        return self._describe(file, kind_for_file(file.name) or KINDS["video"])

    def frames(self, folder: Location, names: set[str]) -> Found:
        """Some of a folder's images, as one sequence."""
        if len(names) == 1:
            file = folder / min(names)
            return attempt(file, lambda: images.describe_image(file, self.settings.fps))
        files = images.frame_files(list_folder(folder))
        return attempt(folder, lambda: images.describe_folder(folder, files, names, self.settings.fps))

    def is_output(self, where: Location, within: Location) -> bool:
        """Whether it lies in a run, looking no higher than a folder."""
        while where != within and where.parent != where:
            if real_path(where) in self.excluded or _is_run(where):
                return True
            where = where.parent
        return False

    def _recognise(self, folder: Location, entries: list[Entry]) -> Iterator[Found]:
        if any(entry.name == "manifest.json" for entry in entries) and _is_run(folder):
            return
        for kind in KINDS.values():
            if kind.in_folder and (claim := kind.in_folder(folder, entries, self.settings)):
                yield from claim.found
                if claim.names is None:
                    return
                entries = [entry for entry in entries if entry.name not in claim.names]
        for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
            if entry.is_folder:
                yield from self.folder(folder / entry.name)
            elif kind_for_file(entry.name):
                yield from self.file(folder / entry.name)

    def _describe(self, file: Location, kind: SourceKind) -> list[Found]:
        assert kind.in_file
        describe = partial(kind.in_file, settings=self.settings)
        return attempt_each(file, lambda: self.prober.call(describe, file))


def _is_run(folder: Location) -> bool:
    try:
        return {"format_version", "package_version", "sequences"} <= set(
            json.loads((folder / "manifest.json").read_bytes())
        )
    except (OSError, ValueError, TypeError):
        return False
