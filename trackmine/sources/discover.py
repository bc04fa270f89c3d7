"""Finds the recordings in a user's inputs, by their layout."""

from collections.abc import Callable, Iterator
from functools import partial

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.recordings import Problem, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources import images, kitti
from trackmine.sources.faults import Unusable
from trackmine.sources.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_folder, list_folder, natural_key, suffix
from trackmine.sources.video_probe import describe_video


def find_sequences(
    inputs: list[str], settings: SourceSettings, exclude: Location | None = None
) -> tuple[list[Sequence], list[Problem]]:
    found: dict[str, Sequence] = {}
    problems: list[Problem] = []
    for text in inputs:
        where = Location.of(text)
        if not where.exists():
            raise TrackmineError(f"{text} does not exist")
        for describe in _walk(where, settings, exclude):
            try:
                sequence = describe()
                found.setdefault(sequence.fingerprint, sequence)
            except Unusable as fault:
                problems.append(fault.problem)
    if not found:
        raise TrackmineError(f"nothing to mine in {', '.join(inputs)}")
    return list(found.values()), problems


def _walk(where: Location, settings: SourceSettings, exclude: Location | None) -> Iterator[Callable[[], Sequence]]:
    if not is_folder(where):
        is_image = suffix(where.name) in IMAGE_SUFFIXES
        yield partial(images.describe_image, where, settings.fps) if is_image else partial(describe_video, where)
        return
    entries = list_folder(where)
    if where == exclude:
        return
    if kitti.is_drive(where, entries):
        yield partial(kitti.describe_drive, where)
    elif kitti.is_tracking_sequence(where):
        yield partial(kitti.describe_tracking_sequence, where)
    else:
        if files := images.frame_files(entries):
            yield partial(images.describe_folder, where, files, settings.fps)
        for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
            if entry.is_folder or suffix(entry.name) in VIDEO_SUFFIXES:
                yield from _walk(where / entry.name, settings, exclude)
