"""Decoding a range of a video, so that it gives the frames and times of one straight decode.

A frame's time comes from one of three clocks, chosen once for the file:

- `pts`: its presentation timestamp.
- `dts`: the timestamp of the packet that made the decoder release it. AVI has no others.
- `count`: the same, with packets stamped by counting them, for files whose own stamps are absent or run backwards.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Literal, NamedTuple

import av
from av.container import InputContainer

from trackmine.files import Location
from trackmine.sources.faults import MAX_PIXELS, Unusable, check_size

# Only containers that hold their own frames: a playlist could make FFmpeg open other files, or the network.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc,ivf,obu,mxf,ogg,gif,yuv4mpegpipe"
_LEAD_IN = 0.5  # seconds between the keyframe and the first wanted frame, in which timestamps and reordering settle
_NUDGE = 1e-5  # seconds between frames that have one timestamp
_SKIPPED_BYTES = 512  # more than any header between two packets
_END_TOLERANCE = 0.5  # seconds by which a header may overstate the length of a sound file


@dataclass(frozen=True)
class Timeline:
    clock: Literal["pts", "dts", "count"]
    tick: Fraction
    """Seconds in a unit of the clock."""
    origin: int
    """The clock at the first frame."""
    step: float
    """The usual seconds between frames."""
    promised: float | None = None
    """The timestamp, in seconds, that the header says the packets reach."""


class Decoded(NamedTuple):
    time: float
    picture: av.VideoFrame


class Damage(NamedTuple):
    time: float
    cause: str


@contextmanager
def open_video(file: Location) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    options = {"format_whitelist": _CONTAINERS, "max_pixels": str(MAX_PIXELS)}
    with file.open() as handle, av.open(handle, "r", options=options, metadata_errors="ignore") as container:
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams or streams[0].codec_context is None:
            raise Unusable(file, "has no video stream that can be decoded")
        stream = streams[0]
        check_size(file, stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_count = 1
        yield container, stream


def decode(file: Location, timeline: Timeline, start: float, stop: float) -> Iterator[Decoded | Damage]:
    """The frames with `start <= time < stop`, and the damage among them."""
    lead = _LEAD_IN
    while True:
        with open_video(file) as (container, stream):
            packets = _Packets(container, stream, timeline)
            events = _decode(packets.near(start - lead) if start > lead else iter(packets), stream, timeline)
            first = next((event for event in events if isinstance(event, Decoded)), None) if start > lead else None
            # A seek lands late in files without an index, and nowhere past the end of a truncated one.
            if start > lead and (first is None or first.time > start - _LEAD_IN / 2):
                lead *= 4
                continue
            time = first.time if first else 0.0
            for event in events:
                time = event.time
                if time >= stop:
                    return
                if time >= start:
                    yield event
            if packets.end_early() and start <= time + timeline.step:
                yield Damage(time, f"is cut short: it ends at {time:.1f} s, before the length in its header")
            return


class _Packets:
    """The video's packets, with None where the demuxer lost some."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, timeline: Timeline) -> None:
        self._container, self._stream, self._timeline = container, stream, timeline
        self._reached = -math.inf

    def __iter__(self) -> Iterator[av.Packet | None]:
        count, position, latest, skipped = 0, None, None, False
        # These demuxers step over damage without a word. It shows as a jump in both bytes and time.
        resynchronises = self._container.format.name in ("matroska,webm", "avi")
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                tick = float(packet.time_base or 0)
                time = ((packet.dts or 0) if packet.pts is None else packet.pts) * tick
                self._reached = max(self._reached, time + (packet.duration or 0) * tick)
                if resynchronises and packet.pos is not None:
                    skipped |= position is not None and packet.pos - position > _SKIPPED_BYTES
                    position = packet.pos + packet.size
                if packet.stream.index != self._stream.index:
                    continue
                if skipped and latest is not None and time - latest > 1.5 * self._timeline.step:
                    yield None
                latest, skipped = time if latest is None else max(latest, time), False
                if self._timeline.clock == "count":
                    packet.pts, packet.dts, count = None, count, count + 1
                yield packet
        except av.FFmpegError:
            yield None

    def near(self, time: float) -> Iterator[av.Packet | None]:
        """From a keyframe at or before a time, if the file allows."""
        target = self._timeline.origin + math.floor(time / self._timeline.tick)
        if self._timeline.clock != "count":
            with suppress(av.FFmpegError):  # it is then read from the start
                self._container.seek(target, stream=self._stream)
        packets = iter(self)
        group: list[av.Packet | None] = []
        for packet in packets:
            stamp = None if packet is None else packet.pts if self._timeline.clock == "pts" else packet.dts
            is_late = stamp is not None and stamp > target
            if packet is not None and packet.is_keyframe and not (group and is_late):
                group = [packet]
            elif group:
                group.append(packet)
            if group and is_late:
                break
        return chain(group, packets)

    def end_early(self) -> bool:
        return self._timeline.promised is not None and self._reached < self._timeline.promised - _END_TOLERANCE


def _decode(
    packets: Iterator[av.Packet | None], stream: av.VideoStream, timeline: Timeline
) -> Iterator[Decoded | Damage]:
    time = -math.inf
    for packet in chain(packets, [av.Packet()]):
        try:
            pictures = stream.codec_context.decode(packet if packet.size else None) if packet is not None else []
            damaged = packet is None or packet.is_corrupt
        except av.FFmpegError:
            pictures, damaged = [], True
        for picture in pictures:
            stamp = picture.pts if timeline.clock == "pts" else picture.dts
            if stamp is not None:
                time = max(float((stamp - timeline.origin) * timeline.tick), time + _NUDGE)
            else:
                time = round(time + timeline.step, 9) if time > -math.inf else 0.0
            damaged |= picture.is_corrupt
            yield Decoded(time, picture)
        if damaged:
            yield Damage(max(time, 0.0), f"is damaged near {max(time, 0.0):.1f} s")
