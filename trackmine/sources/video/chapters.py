"""Finds the files that a camera split one video into, and describes them as one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.sources.digests import digest
from trackmine.sources.listing import natural_key

_MAX_CAMERAS = 16  # whose files may alternate in one folder
_TOLERANCE = 2.0  # seconds: cameras state whole seconds, and dash cameras repeat or lose one between files
_GOPRO = re.compile(r"(?i)(?:GOPR|GP(\d\d)|(G[HXS])(\d\d))(\d{4})")  # GOPR0042, GP010042; GH010042, GH020042
_DATED = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,2}(\d\d)\D?(\d\d)\D?(\d\d)")
_SHARED_LAYOUT = ("pixel_aspect", "turns", "pixel_range")


def identify_chapters(fingerprints: list[str]) -> str:
    return digest(*fingerprints)


def video_chains(sequences: list[Sequence]) -> Iterator[list[Sequence]]:
    """Only files of one folder, one format and one pattern of name can follow one another."""
    videos, families = [each for each in sequences if each.kind == "video" and not each.partner], defaultdict(list)
    for video in sorted(videos, key=lambda video: natural_key(video.uri)):
        file, layout = Location(video.uri), video.layout
        pattern = re.sub(r"(?:[-_ ]?\d+)+", "#", re.sub("^gopr", "gp", file.name.lower()))
        picture = tuple(layout["size"]), layout["turns"], layout["pixel_aspect"], layout["codec"]
        families[file.parent.uri, pattern, video.camera, picture].append(video)
    for family in families.values():
        successors = _successors(family)
        for first in sorted(set(range(len(family))) - set(successors.values())):
            chain = [first]
            while chain[-1] in successors:
                chain.append(successors[chain[-1]])
            yield [family[place] for place in chain]


def _successors(family: list[Sequence]) -> dict[int, int]:
    """Link files where neither has another candidate. Several cameras in one folder are told apart by name."""
    marks = list(map(_Marks, family))
    links = [(a, b) for a, first in enumerate(marks) for b in _near(a, marks) if first.leads_to(marks[b])]
    named = [(a, b) for a, b in links if marks[a].undated == marks[b].undated]
    settled = {a for a, _ in named}, {b for _, b in named}
    links = named + [(a, b) for a, b in links if a not in settled[0] and b not in settled[1]]
    outgoing, incoming = Counter(a for a, _ in links), Counter(b for _, b in links)
    return {a: b for a, b in links if outgoing[a] == incoming[b] == 1}


def _near(place: int, marks: list["_Marks"]) -> range:
    """In the order of names, GoPro's second chapters come after the first ones of all recordings."""
    return range(len(marks)) if marks[place].gopro else range(place + 1, min(len(marks), place + 1 + _MAX_CAMERAS))


class _Marks:
    """What a file's name and header say of its place in a recording."""

    def __init__(self, video: Sequence) -> None:
        timeline, gopro, dated = video.layout["timeline"], _GOPRO.fullmatch(video.name), _DATED.search(video.name)
        self.duration, self.step, self.undated = video.duration, timeline["step"], _DATED.sub("", video.name)
        self.gopro = ((gopro[2] or "").upper(), gopro[4], int(gopro[1] or gopro[3] or 0)) if gopro else None
        self.stream_time = float(timeline["origin"] * Fraction(timeline["tick"]))
        self.stated = video.start_time.timestamp() if video.start_time else None
        self.named: float | None = None
        with suppress(ValueError):
            stamp = "{}-{}-{}T{}:{}:{}Z".format(*dated.groups()) if dated else ""
            self.named = datetime.fromisoformat(stamp).timestamp()

    def leads_to(self, other: "_Marks") -> bool:
        if self.gopro:
            return other.gopro == (*self.gopro[:2], self.gopro[2] + 1)
        if self._lasts_until(self.stream_time, other.stream_time, self.duration, 2 * self.step):
            return True
        # Some cameras state when a file ends.
        return any(
            self._lasts_until(start, end, duration, _TOLERANCE)
            for start, end in ((self.stated, other.stated), (self.named, other.named))
            for duration in (self.duration, other.duration)
        )

    @staticmethod
    def _lasts_until(start: float | None, end: float | None, duration: float, tolerance: float) -> bool:
        return start is not None and end is not None and abs(end - start - duration) <= min(tolerance, duration / 2)


def join_videos(chapters: list[Sequence]) -> Sequence:
    first = chapters[0]
    layout = {key: first.layout[key] for key in _SHARED_LAYOUT if key in first.layout}
    changes = {
        "fingerprint": identify_chapters([each.fingerprint for each in chapters]),
        "duration": round(sum(each.duration for each in chapters), 6),
        "expected_frames": sum(each.expected_frames for each in chapters),
        "notes": (),
        "layout": layout | {"chapters": [each.model_dump(mode="json", exclude_defaults=True) for each in chapters]},
    }
    return first.model_copy(update=changes)
