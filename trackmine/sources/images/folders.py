"""A plain folder of images, or one image."""

from os.path import commonprefix
from typing import Any

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.images.decoding import read_picture
from trackmine.sources.images.stills import Still, Stills
from trackmine.sources.kinds import Claim, attempt
from trackmine.sources.listing import IMAGE_SUFFIXES, Entry, is_mask, list_folder, natural_key, real_path, stem, suffix


def is_frame(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES and not is_mask(name)


def frame_files(entries: list[Entry]) -> list[Entry]:
    """In natural order."""
    images = [entry for entry in entries if is_frame(entry.name) and not entry.is_folder]
    return sorted(images, key=lambda entry: natural_key(entry.name))


def find_frames(folder: Location, entries: list[Entry], settings: SourceSettings) -> Claim | None:
    if not (files := frame_files(entries)):
        return None
    names = {file.name for file in files}
    mask = Location(real_path(Location.of(settings.ignore_mask))) if settings.ignore_mask else None
    chosen = names - {mask.name} if mask and mask.parent.uri == real_path(folder) else names
    return Claim(
        [attempt(folder, lambda: describe_folder(folder, files, chosen, settings.fps))] if chosen else [], names
    )


def describe_folder(folder: Location, files: list[Entry], chosen: set[str], fps: float) -> Sequence:
    """Of the folder's frame files, those with the chosen names."""
    layout: dict[str, Any] = {"fps": fps}
    if len(chosen) < len(files):
        # The choice is kept as what the names share and the exceptions, which is short for a pattern.
        start, end = commonprefix(list(chosen)), commonprefix([name[::-1] for name in chosen])[::-1]  # noqa: RUF071
        others = [file.name for file in files if file.name not in chosen and _fits(file.name, start, end)]
        layout["only"] = [start, end, others]
        files = [file for file in files if file.name in chosen]
    return Sequence(
        name=folder.name,
        kind="images",
        uri=folder.uri,
        fingerprint=_number(folder, files, fps).identify(),
        camera="camera",
        duration=len(files) / fps,
        expected_frames=len(files),
        layout=layout,
    )


def open_folder(sequence: Sequence) -> Stills:
    folder = Location(sequence.uri)
    files = frame_files(list_folder(folder))
    if "only" in sequence.layout:
        start, end, others = sequence.layout["only"]
        left_out = set(others)
        files = [file for file in files if _fits(file.name, start, end) and file.name not in left_out]
    return _number(folder, files, sequence.layout["fps"], sequence.fingerprint)


def _fits(name: str, start: str, end: str) -> bool:
    return name.startswith(start) and name.endswith(end)


def _number(folder: Location, files: list[Entry], fps: float, fingerprint: str = "") -> Stills:
    return Stills(folder, None, [Still(index, index / fps, file) for index, file in enumerate(files)], fingerprint)


class _Single(Stills):
    def locator(self, still: Still) -> str:
        return "0"  # its name is a part of its path, on which nothing may depend


def describe_image(file: Location, fps: float) -> Sequence:
    read_picture(file)
    fingerprint = _single(file).identify()
    return Sequence(
        name=stem(file.name),
        kind="image",
        uri=file.uri,
        fingerprint=fingerprint,
        camera="camera",
        duration=1 / fps,
        expected_frames=1,
    )


def open_image(sequence: Sequence) -> Stills:
    return _single(Location(sequence.uri), sequence.fingerprint)


def _single(file: Location, fingerprint: str = "") -> Stills:
    stills = [Still(0, 0.0, Entry(file.name, file.filesystem.size(file.path), False))] if file.exists() else []
    return _Single(file.parent, None, stills, fingerprint)
