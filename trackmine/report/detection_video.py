"""An MP4 video with a detector's boxes drawn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
from PIL import Image

from trackmine.detectors.protocol import Detections
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.report.drawing import draw_boxes
from trackmine.report.video import MAX_RATE
from trackmine.sources.source import Frame

_MARK = "trackmine detect"
_MAX_SIDE = 1280
_TICK = Fraction(1, 1000)
_PAUSE = 0.1  # seconds between two recordings
_ENCODER = {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0", "g": "30"}  # VP9 needs no GPL encoder


@contextmanager
def detection_video(file: Location) -> Iterator[Callable[[Frame, Detections], None]]:
    """Gives a function that adds a frame. Recordings follow one another, fitted to the first frame's shape."""
    if not file.name.casefold().endswith(".mp4"):
        raise TrackmineError(f"--video writes MP4, so end {file.name!r} with .mp4")
    if file.exists() and not _is_ours(file):
        raise TrackmineError(f"{file} is in the way, and `detect` did not write it; move it or choose another --video")
    with file.staged() as path, av.open(str(path), "w", format="mp4") as container:
        container.metadata["comment"] = _MARK
        stream = container.add_stream("libvpx-vp9", MAX_RATE, _ENCODER)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _TICK
        tick, last_time = -1, 0.0

        def add(frame: Frame, found: Detections) -> None:
            nonlocal tick, last_time
            if tick < 0:
                scale = min(1, _MAX_SIDE / max(frame.width, frame.height))
                stream.width, stream.height = (2 * max(1, round(s * scale / 2)) for s in (frame.width, frame.height))
            scale = min(stream.width / frame.width, stream.height / frame.height)
            pixels = frame.read((max(1, round(frame.width * scale)), max(1, round(frame.height * scale))))
            canvas = Image.new("RGB", (stream.width, stream.height))
            canvas.paste(draw_boxes(pixels, found.boxes * scale, found.labels, found.scores))
            step = frame.time - last_time if frame.time > last_time else _PAUSE
            tick, last_time = 0 if tick < 0 else tick + max(1, round(step / _TICK)), frame.time
            picture = av.VideoFrame.from_image(canvas)
            picture.pts, picture.time_base = tick, _TICK
            container.mux(stream.encode(picture))

        yield add
        container.mux(stream.encode())


def _is_ours(file: Location) -> bool:
    try:
        with file.open() as stream, av.open(stream, "r") as container:
            return container.metadata.get("comment") == _MARK
    except (OSError, av.FFmpegError):
        return False
