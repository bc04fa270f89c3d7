"""A short video with the tracks drawn, cut from the busiest stretches of the run."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import duckdb
import matplotlib
from PIL import Image, ImageDraw, ImageFont

from trackmine.report.catalogue import Json, hue
from trackmine.schemas.recordings import Sequence
from trackmine.sources.read import fetch_frames

CLIP_SECONDS = 10
MAX_CLIPS_A_MINUTE = 40  # bounds the cost for a run of many tiny sequences
MAX_RATE = 30  # frames a second
MAX_SIDE = 1024  # pixels
_TICK = Fraction(1, 1000)
# Every browser plays VP9, and it needs no GPL encoder.
_ENCODER = {"deadline": "realtime", "cpu-used": "8", "crf": "32", "b": "0", "g": "30"}


@dataclass(frozen=True)
class Clip:
    sequence: str
    frames: list[Json]
    """With `frame`, `time`, `width`, `height` and `locator`."""
    seconds: float


def choose_clips(connection: duckdb.DuckDBPyConnection, seconds: float) -> list[Clip]:
    """The stretches with the most tracks, up to a total length, in the order of the run."""
    stretches = connection.sql(
        f"""
        SELECT sequence, floor(time / {CLIP_SECONDS}) * {CLIP_SECONDS} AS start, any_value(duration)
        FROM frames JOIN sequences USING (sequence) LEFT JOIN cards USING (sequence, frame)
        GROUP BY ALL ORDER BY count(track_id) DESC, sequence, start LIMIT {1 + int(seconds / 60 * MAX_CLIPS_A_MINUTE)}
        """
    ).fetchall()
    clips = []
    for sequence, start, duration in stretches:
        end = min(start + min(CLIP_SECONDS, seconds), duration)
        frames = connection.sql(
            f"""
            SELECT frame, time, width, height, locator FROM frames WHERE sequence = ? AND time >= ? AND time < ?
            QUALIFY time = min(time) OVER (PARTITION BY round(time * {MAX_RATE})) ORDER BY time
            """,
            params=[sequence, start, end],
        ).to_arrow_table()
        if len(frames):
            clips.append(Clip(sequence, frames.to_pylist(), end - frames["time"][0].as_py()))
            seconds -= end - start
    return sorted(clips, key=lambda clip: (clip.sequence, clip.frames[0]["time"]))


def write_video(
    connection: duckdb.DuckDBPyConnection, recordings: dict[str, Sequence], clips: list[Clip], path: Path
) -> list[Json]:
    """Write WebM, and give its chapters."""
    first = max(clips, key=lambda clip: clip.seconds).frames[0]
    scale = min(1, MAX_SIDE / max(first["width"], first["height"]))
    size = (max(round(first["width"] * scale / 2), 1) * 2, max(round(first["height"] * scale / 2), 1) * 2)
    chapters: list[Json] = []
    start, last_tick = 0.0, -1
    with av.open(str(path), "w", format="webm") as container:
        stream = container.add_stream("libvpx-vp9", MAX_RATE, _ENCODER)
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, 1
        for clip in clips:
            origin = clip.frames[0]["time"]
            if not chapters or chapters[-1]["sequence"] != clip.sequence or origin > chapters[-1]["to"] + 1:
                chapters.append({"sequence": clip.sequence, "at": round(start, 3), "from": round(origin, 2)})
            chapters[-1]["to"] = round(origin + clip.seconds, 2)
            for time, picture in _drawn(connection, recordings[clip.sequence], clip, size):
                frame = av.VideoFrame.from_image(picture)
                frame.pts = last_tick = max(round((start + time - origin) / _TICK), last_tick + 1)
                frame.time_base = _TICK
                container.mux(stream.encode(frame))
            start += clip.seconds
        container.mux(stream.encode())
    return chapters


def _drawn(
    connection: duckdb.DuckDBPyConnection, recording: Sequence, clip: Clip, size: tuple[int, int]
) -> Iterator[tuple[float, Image.Image]]:
    tracks = dict(
        connection.execute(
            """
            SELECT seen.frame, list((category, cluster, x1, y1, x2, y2) ORDER BY category NULLS FIRST, track_id)
            FROM observations AS seen JOIN cards USING (track_id)
            WHERE seen.sequence = ? AND seen.frame BETWEEN ? AND ? AND verdict IS DISTINCT FROM 'junk' GROUP BY 1
            """,
            [clip.sequence, clip.frames[0]["frame"], clip.frames[-1]["frame"]],
        ).fetchall()
    )
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 11)
    for row, frame in zip(clip.frames, fetch_frames(recording, [row["locator"] for row in clip.frames]), strict=True):
        scale = min(size[0] / row["width"], size[1] / row["height"])
        width, height = max(round(row["width"] * scale), 1), max(round(row["height"] * scale), 1)
        picture = Image.fromarray(frame.read((width, height)))
        pen = ImageDraw.Draw(picture)
        for category, cluster, *box in tracks.get(row["frame"], ()):
            _draw_track(pen, font, category, cluster, [edge * scale for edge in box])
        canvas = Image.new("RGB", size)
        canvas.paste(picture, ((size[0] - width) // 2, (size[1] - height) // 2))
        yield row["time"], canvas


def _draw_track(
    pen: ImageDraw.ImageDraw, font: ImageFont.FreeTypeFont, category: str | None, cluster: int | None, box: list[float]
) -> None:
    degrees = hue(category, cluster)
    red, green, blue = (1, 1, 1) if degrees is None else colorsys.hls_to_rgb(degrees / 360, 0.66, 0.85)
    colour = (round(255 * red), round(255 * green), round(255 * blue))
    pen.rectangle(box, outline=colour, width=1 if degrees is None else 2)
    if degrees is not None:
        text, top = category or f"#{cluster}", max(box[1] - 14, 0)
        pen.rectangle((box[0], top, box[0] + font.getlength(text) + 5, top + 14), colour)
        pen.text((box[0] + 3, top), text, "black", font)
