"""Recognises the recordings under a folder by their layout."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from trackmine.files import Location
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.sources.images import folders as images
from trackmine.sources.kitti import drives as kitti
from trackmine.sources.listing import VIDEO_SUFFIXES, Entry, list_folder, natural_key, suffix
from trackmine.sources.robotcar import traversals as robotcar
from trackmine.sources.source import Unusable

Found = Sequence | Problem


@dataclass
class Walk:
    """A walk over the inputs of one call."""

    fps: float
    camera_models: Location | None
    excluded: set[str]
    """The real paths of the output folder and of the ignore mask, which are not recordings."""
    describe_video: Callable[[Location], Sequence]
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

    def video(self, file: Location) -> Found:
        return _attempt(file, lambda: self.describe_video(file))

    def frames(self, folder: Location, names: set[str]) -> Found:
        """Some of a folder's images, as one sequence."""
        if len(names) == 1:
            file = folder / min(names)
            return _attempt(file, lambda: images.describe_image(file, self.fps))
        return self._images(folder, images.frame_files(list_folder(folder)), names)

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
        if kitti.is_drive(folder, entries):
            yield _attempt(folder, lambda: kitti.describe_drive(folder))
        elif kitti.is_tracking_sequence(folder):
            yield _attempt(folder, lambda: kitti.describe_tracking_sequence(folder))
        elif found := robotcar.find_views(folder, entries):
            for view in found[1]:
                yield _attempt(folder, partial(robotcar.describe_view, found[0], view, self.camera_models))
        else:
            files, real = images.frame_files(entries), real_path(folder)
            skipped = {Location(path).name for path in self.excluded if Location(path).parent.uri == real}
            if names := {file.name for file in files} - skipped:
                yield self._images(folder, files, names)
            others = [entry for entry in entries if entry.is_folder or suffix(entry.name) in VIDEO_SUFFIXES]
            for entry in sorted(others, key=lambda entry: natural_key(entry.name)):
                yield from self.folder(folder / entry.name) if entry.is_folder else [self.video(folder / entry.name)]

    def _images(self, folder: Location, files: list[Entry], names: set[str]) -> Found:
        return _attempt(folder, lambda: images.describe_folder(folder, files, names, self.fps))


def real_path(where: Location) -> str:
    return os.path.realpath(where.path) if where.is_local else where.uri


def _attempt(where: Location, describe: Callable[[], Sequence]) -> Found:
    try:
        where.uri.encode()
        return describe()
    except UnicodeEncodeError:
        return Problem(uri=where.uri.encode(errors="replace").decode(), cause="has a name that is not UTF-8; rename it")
    except Unusable as fault:
        return fault.problem
    except OSError as error:
        return Problem(uri=where.uri, cause=f"cannot be read: {error}")


def _is_run(folder: Location) -> bool:
    try:
        return {"format_version", "package_version", "sequences"} <= set(
            json.loads((folder / "manifest.json").read_bytes())
        )
    except (OSError, ValueError, TypeError):
        return False
