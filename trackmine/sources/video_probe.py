"""What a video file holds, from its header where that can be trusted, and otherwise from its packets."""

from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.sources.digests import sample_file
from trackmine.sources.faults import MAX_VIDEO_SECONDS, Unusable, check_size
from trackmine.sources.listing import stem
from trackmine.sources.video_stream import Decoded, Timeline, decode, open_video

_SAMPLED_PIECES = 64
_INDEXED = ("mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm")
_USUAL_RATE = Fraction(25)  # FFmpeg's, for a stream that states none
_MAX_JUMP = 60  # seconds between packets of a broadcast stream; more is a new clock, as in joined files


class _Extent(NamedTuple):
    timeline: Timeline
    end: float
    """Seconds on the file's clock."""
    frames: int


def identify_video(file: Location) -> str:
    return sample_file(file, _SAMPLED_PIECES)


def describe_video(file: Location) -> Sequence:
    if not file.filesystem.size(file.path):
        raise Unusable(file, "is empty; replace or remove it")
    try:
        with open_video(file) as (container, stream):
            start_time = _creation_time(container)
            aspect = float(stream.sample_aspect_ratio or 1)
            timeline, end, frames = _from_header(container, stream) or _from_packets(container, stream)
        events = decode(file, timeline, -MAX_VIDEO_SECONDS, float("inf"))
        first = next((event for event in events if isinstance(event, Decoded)), None)
    except (av.FFmpegError, OSError) as error:
        cause = f"is not a video, or is damaged or unfinished ({error.strerror or error}); replace or remove it"
        raise Unusable(file, cause) from None
    if first is None:
        raise Unusable(file, "has no frame that can be decoded; replace or remove it")
    check_size(file, first.picture.width, first.picture.height)
    timeline = replace(timeline, origin=round(first.time / timeline.tick))
    duration = max(end - (first.time if timeline.clock == "pts" else 0), timeline.step)
    if duration > MAX_VIDEO_SECONDS:
        raise Unusable(file, f"lasts {duration / 86400:.0f} days, past the limit of 7; split it")
    return Sequence(
        name=stem(file.name),
        kind="video",
        uri=file.uri,
        fingerprint=identify_video(file),
        camera="camera",
        duration=round(duration, 6),
        expected_frames=frames or max(1, round(duration / timeline.step)),
        start_time=start_time,
        layout={"timeline": vars(timeline) | {"tick": str(timeline.tick)}, "pixel_aspect": aspect},
    )


def _from_header(container: InputContainer, stream: av.VideoStream) -> _Extent | None:
    if container.format.name not in _INDEXED or not stream.time_base:
        return None
    if container.format.name == _INDEXED[0] and stream.duration:
        end = float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    elif container.format.name == _INDEXED[1] and container.duration and not stream.duration:
        end = container.duration / av.time_base  # Matroska counts it from 0, wherever the frames start
    else:
        return None
    step = float(1 / (stream.average_rate or stream.guessed_rate or _USUAL_RATE))
    return _Extent(Timeline("pts", stream.time_base, 0, step, promised=end), end, 0)


def _from_packets(container: InputContainer, stream: av.VideoStream) -> _Extent:
    rate = stream.guessed_rate or stream.average_rate or _USUAL_RATE
    tick, step = stream.time_base or 1 / rate, float(1 / rate)
    is_avi = container.format.name == "avi"
    flags = av.format.Flags(container.format.flags)
    may_restart = bool(flags & av.format.Flags.ts_discont)
    stamped = not flags & av.format.Flags.no_timestamps
    count, last, previous = 0, 0, None
    for packet in container.demux(stream):
        if not packet.size:
            continue
        stamp = packet.dts if is_avi else packet.pts
        if may_restart and packet.dts is not None:
            stamped &= previous is None or 0 <= (packet.dts - previous) * tick < _MAX_JUMP
            previous = packet.dts
        stamped &= stamp is not None
        count, last = count + 1, max(last, stamp or 0)
    if not stamped:
        return _Extent(Timeline("count", 1 / rate, 0, step), count * step, count)
    promised = float(stream.frames * tick) if is_avi else None
    return _Extent(Timeline("dts" if is_avi else "pts", tick, 0, step, promised), float(last * tick) + step, count)


def _creation_time(container: InputContainer) -> datetime | None:
    try:
        stated = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    return stated.astimezone(UTC) if stated.tzinfo and stated.year > 1970 else None
