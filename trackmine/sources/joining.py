"""Joins the files that a recorder split one recording into, unless a run already holds them otherwise."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby

from trackmine.files import Location
from trackmine.schemas.recordings import PassedOver, Sequence
from trackmine.sources.source import MAX_VIDEO_SECONDS

MAX_CHAPTERS = 60  # of one sequence: their descriptions travel with each shard


def join_chapters(
    sequences: list[Sequence],
    mined: Collection[Sequence],
    chains: Iterable[list[Sequence]],
    join: Callable[[list[Sequence]], Sequence | None],
) -> list[Sequence | PassedOver]:
    """Replace each chain of chapters with its recording, where `join` can describe that.

    Those that a run has `mined` stay joined, or apart, as they are there.
    """
    holders = {key: each for each in mined for part in chapters_of(each) for key in _keys(part)}

    def holder(chapter: Sequence) -> Sequence | None:
        return next((holders[key] for key in _keys(chapter) if key in holders), None)

    def recordings(chain: list[Sequence]) -> Iterator[tuple[list[Sequence], Sequence | PassedOver]]:
        for held, group in groupby(chain, holder):
            own = list(group)
            if held and len(own) < len(chapters_of(held)) and all(map(_exists, chapters_of(held))):
                yield own, held  # only some of its files were given
                continue
            if held and {each.fingerprint for each in own} <= {each.fingerprint for each in chapters_of(held)[1:]}:
                files = [Location(each.uri) for each in own]  # a recorder that loops has deleted the ones before
                names = tuple(file.name for file in files)
                yield own, PassedOver(uri=files[0].parent.uri, what="already mined part", count=len(own), names=names)
                continue
            for part in _within_limits(own):
                if len(part) > 1 and (whole := join(part)):
                    note = f"is one recording in {len(part)} files, up to {Location(part[-1].uri).name}"
                    yield part, whole.model_copy(update={"notes": (note, *whole.notes)})

    replaced: dict[str, Sequence | PassedOver | None] = {}
    for chapters, whole in (each for chain in chains for each in recordings(chain)):
        replaced |= dict.fromkeys(each.fingerprint for each in chapters) | {chapters[0].fingerprint: whole}
    return [joined for each in sequences if (joined := replaced.get(each.fingerprint, each))]


def chapters_of(sequence: Sequence) -> list[Sequence]:
    """Describe each file of a recording as a sequence of its own."""
    return [Sequence.model_validate(each) for each in sequence.layout.get("chapters", ())] or [sequence]


def _keys(chapter: Sequence) -> list[object]:
    """A chapter is known by its content or, if that has changed, by its place and first frame.

    A bag's file is renamed when it is finished.
    """
    return [chapter.fingerprint, (chapter.uri.removesuffix(".active"), chapter.camera, chapter.opening)]


def _exists(chapter: Sequence) -> bool:
    return Location(chapter.uri).exists()


def _within_limits(chapters: list[Sequence]) -> Iterator[list[Sequence]]:
    part: list[Sequence] = []
    for chapter in chapters:
        if len(part) == MAX_CHAPTERS or sum(each.duration for each in (*part, chapter)) > MAX_VIDEO_SECONDS:
            yield part
            part = []
        part.append(chapter)
    yield part
