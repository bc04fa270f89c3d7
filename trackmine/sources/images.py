"""A plain folder of images, or one image."""

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.sources.listing import IMAGE_SUFFIXES, Entry, list_folder, natural_key, stem, suffix
from trackmine.sources.pictures import read_picture
from trackmine.sources.stills import Still, Stills


def frame_files(entries: list[Entry]) -> list[Entry]:
    """The images that are frames, in natural order."""
    images = [entry for entry in entries if suffix(entry.name) in IMAGE_SUFFIXES and not entry.is_folder]
    return sorted(images, key=lambda entry: natural_key(entry.name))


def describe_folder(folder: Location, files: list[Entry], fps: float) -> Sequence:
    return Sequence(
        name=folder.name,
        kind="images",
        uri=folder.uri,
        fingerprint=_number(folder, files, fps).identify(),
        camera="camera",
        duration=len(files) / fps,
        expected_frames=len(files),
        layout={"fps": fps},
    )


def open_folder(sequence: Sequence) -> Stills:
    folder = Location(sequence.uri)
    return _number(folder, frame_files(list_folder(folder)), sequence.layout["fps"], sequence.fingerprint)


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
