"""A sparse index of one camera topic, from which any span of it is read without the rest of the bag."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from trackmine.files import Location
from trackmine.schemas.recordings import Record
from trackmine.sources.digests import checksum
from trackmine.sources.ros.messages import ImageMessage, read_image
from trackmine.sources.ros.opening import open_storage
from trackmine.sources.ros.storage import Message, Storage, Topic, Unreadable
from trackmine.sources.source import MAX_VIDEO_SECONDS, changed

Clock = Literal["header", "recorder", "count"]
LOST = "that part of the file is damaged"
NUDGE = 10_000  # nanoseconds after the frame before it, for a frame whose own time is out of order


class MessageRun(NamedTuple):
    """Consecutive messages of a topic in one file."""

    file: int
    start: int
    stop: int
    number: int
    """Of its first message, counted from 0 over the topic."""
    length: int
    time: int
    """Of its first message, in nanoseconds on the topic's clock."""
    checksum: str
    """Of its first message."""


class Shot(NamedTuple):
    """A message of the topic."""

    number: int
    time: float
    """Seconds from the sequence's first frame."""
    image: ImageMessage | str
    """Or why there is none."""


class TopicIndex(Record):
    """It rests in the sequence's layout, and so travels with each shard."""

    topic: Topic
    files: tuple[tuple[str, tuple[int, ...]], ...]
    """Each file's name, as `locate_file` takes it, and the topic's channels in it."""
    segments: tuple[MessageRun, ...]
    clock: Clock = "header"
    tick: int = 0
    """Nanoseconds between messages, on the clock `count`."""
    origin: int = 0
    """The clock at the sequence's first frame."""

    def locate(self, bag: Location, file: int) -> Location:
        return locate_file(bag, self.files[file][0], self.files[0][0])

    def seconds(self, time: int) -> float:
        return round((time - self.origin) / 1e9, 6)

    def segment_at(self, seconds: float) -> int:
        return max(0, bisect_right(self.segments, seconds, key=lambda segment: self.seconds(segment.time)) - 1)

    def segment_of(self, number: int) -> int:
        return max(0, bisect_right(self.segments, number, key=lambda segment: segment.number) - 1)

    def shots(self, bag: Location, first: int = 0, stop: int | None = None) -> Iterator[Shot]:
        """Read a range of segments. Every message gets a time, and the times rise strictly."""
        places = range(len(self.segments))[first:stop]
        for file, own in groupby(places, lambda place: self.segments[place].file):
            if not (where := self.locate(bag, file)).exists():
                raise changed(where)
            with open_storage(where) as storage:
                for place in own:
                    yield from self._timed(where, storage, place)

    def _timed(self, where: Location, storage: Storage, place: int) -> Iterator[Shot]:
        segment, is_last = self.segments[place], place + 1 == len(self.segments)
        end = self.origin + MAX_VIDEO_SECONDS * 10**9 if is_last else self.segments[place + 1].time
        time = segment.time - NUDGE
        for offset, message in enumerate(_in_order(storage, segment, self.files[segment.file][1])):
            image: ImageMessage | str = LOST
            stated = None
            if message:
                if not offset and checksum(message.data) != segment.checksum:
                    raise changed(where)
                try:
                    image = read_image(self.topic, message.data)
                    clocks = image.stamp, message.logged, (segment.number + offset) * self.tick
                    stated = clocks[("header", "recorder", "count").index(self.clock)]
                except ValueError as error:
                    image = str(error)
            is_in_order = stated is not None and time + NUDGE <= stated <= end - (segment.length - offset) * NUDGE
            time = stated if stated is not None and is_in_order else time + NUDGE
            yield Shot(segment.number + offset, self.seconds(time), image)


def locate_file(bag: Location, name: str, first: str) -> Location:
    """Find a file in a bag's folder. If the `first` has the name "", it is the bag, and any others lie beside it."""
    return (bag if first else bag.parent) / name if name else bag


def _in_order(storage: Storage, segment: MessageRun, channels: tuple[int, ...]) -> Iterator[Message | None]:
    """Yield one item for each of a segment's messages: None for a lost one, so that the others keep their numbers."""
    left = segment.length
    for item in storage.messages(segment.start, segment.stop, channels):
        if isinstance(item, Unreadable):
            later = sum(isinstance(each, Message) for each in storage.messages(item.resume, segment.stop, channels))
            yield from [None] * (left - later)
            left = min(left, later)
        else:
            yield item
            left -= 1
        if not left:
            return
    yield from [None] * left
