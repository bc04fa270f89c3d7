"""Describes a video file as a sequence."""

from dataclasses import replace
from datetime import UTC, datetime

import av
import numpy as np
from av.container import InputContainer

from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.digests import sample_file
from trackmine.sources.kinds import Found
from trackmine.sources.listing import stem
from trackmine.sources.source import MAX_VIDEO_SECONDS, Unusable, check_size
from trackmine.sources.video.extent import measure_video
from trackmine.sources.video.stream import Decoded, decode, open_video

ENDINGS = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".m2v", ".vob"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc"),
)
_SAMPLED_PIECES = 64


def find_video(file: Location, settings: SourceSettings) -> list[Found]:
    return [describe_video(file)]


def identify_video(file: Location) -> str:
    return sample_file(file, _SAMPLED_PIECES)


def describe_video(file: Location) -> Sequence:
    if not file.filesystem.size(file.path):
        raise Unusable(file, "is empty; replace or remove it")
    try:
        with open_video(file) as (container, stream):
            start_time = _creation_time(container)
            aspect = float(stream.sample_aspect_ratio or 1)
        timeline, end, frames, fault = measure_video(file)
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
        layout={
            "timeline": vars(timeline) | {"tick": str(timeline.tick)},
            "pixel_aspect": aspect,
            "fault": fault,
            "mirrored": _is_mirrored(first.picture),
        },
    )


def _is_mirrored(picture: av.VideoFrame) -> bool:
    """A display matrix can flip as well as turn, which `rotation` does not tell."""
    data = picture.side_data.get("DISPLAYMATRIX")
    return data is not None and bool(np.linalg.det(np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]) < 0)


def _creation_time(container: InputContainer) -> datetime | None:
    try:
        stated = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    return stated.astimezone(UTC) if stated.tzinfo and stated.year > 1970 else None
