"""What a kind of recording declares, and what looking for one gives."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from trackmine.files import Location
from trackmine.schemas.recordings import PassedOver, Problem, Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.listing import Entry
from trackmine.sources.source import Source, Unusable

Found = Sequence | Problem | PassedOver


class Claim(NamedTuple):
    """What a kind found in a folder."""

    found: list[Found]
    names: Set[str] | None = None
    """The entries that this accounts for, by default all. The others are offered to the later kinds."""


@dataclass(frozen=True)
class SourceKind:
    open: Callable[[Sequence], Source]
    in_folder: Callable[[Location, list[Entry], SourceSettings], Claim | None] | None = None
    """Recognises a folder by its layout. It is asked about every folder, so it must say no cheaply."""
    in_file: Callable[[Location, SourceSettings], list[Found]] | None = None
    """Describes the sequences in one file. It runs in a child process, where a decoder may crash."""
    endings: tuple[str, ...] = ()
    """Of the names of the files that `in_file` is given, in lower case: `.mp4`."""
    file_per_frame: bool = False
    """Whether each frame is an image file of its own, which can fail alone."""
    plain: bool = False
    """Whether it brings no calibration, so that two of its sequences can be the cameras of the user's rig."""
    realign: Callable[[Sequence, Mapping[str, int]], Sequence] | None = None
    """Where frames are numbered by their order: gives them back their earlier numbers, which are keyed by locator."""
    as_before: Callable[[Sequence, Sequence], Sequence | None] | None = None
    """Given a found and a stored sequence: the stored one, if only the rules for reading its files have changed."""


def attempt(where: Location, describe: Callable[[], Found]) -> Found:
    """Describe a recording, or else the problem that stands in its way."""
    return attempt_each(where, lambda: [describe()])[0]


def attempt_each(where: Location, describe: Callable[[], list[Found]]) -> list[Found]:
    """`attempt`, for a place that may hold several recordings."""
    try:
        where.uri.encode()
        return describe()
    except UnicodeEncodeError:
        printable = where.uri.encode(errors="replace").decode()
        return [Problem(uri=printable, cause="has a name that is not UTF-8; rename it")]
    except Unusable as fault:
        return [fault.problem]
    except OSError as error:
        return [Problem(uri=where.uri, cause=f"cannot be read: {error}")]
