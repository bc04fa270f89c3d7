"""A camera on the network. It does not wait for its reader, so frames that the reader is too slow for are dropped."""

import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import av
from av.container import InputContainer

from trackmine.errors import TrackmineError
from trackmine.schemas.recordings import Problem
from trackmine.sources.source import MAX_PIXELS, Frame
from trackmine.sources.video.colour import to_rgb

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp")
PATIENCE = 15.0  # seconds of silence after which a stream counts as broken
RETRY_PAUSE = 2.0  # seconds between two attempts to reopen it
MAX_STEP = 1.0  # seconds between two frames' timestamps, past which the camera's clock has jumped

_UNSTAMPED = ("mpjpeg", "mjpeg", "h264", "hevc")  # FFmpeg makes their timestamps up
_OPTIONS = {
    # No playlists and no files: a stream must not make FFmpeg open anything else.
    "format_whitelist": "rtsp,flv,live_flv,mpegts,mpjpeg,mjpeg,mov,matroska,h264,hevc",
    "protocol_whitelist": ",".join((*SCHEMES, "tls", "rtp")),
    "rtsp_transport": "tcp",
    "tls_verify": "1",
    "analyzeduration": "500000",  # microseconds
}


def is_live(source: str) -> bool:
    return "://" in source and source.partition("://")[0].lower() in SCHEMES


def without_secrets(url: str) -> str:
    """A camera's address less its user, password and query, for messages."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"  # passwords are often typed unescaped


class Position(NamedTuple):
    """The number and the time that a stream's next frame is to have."""

    number: int = 0
    time: float = 0.0


def read_live(url: str, reconnect_seconds: float = 0.0, start: Position | None = None) -> Iterator[Frame | Problem]:
    """The newest frame each time, until the stream has stayed away for `reconnect_seconds`, or proves a recording.

    `start` carries on an earlier reading.
    """
    receiver = _Receiver(url, reconnect_seconds, start or Position())
    receiver.start()
    try:
        while frame := receiver.newest():
            yield frame
    finally:
        receiver.unwanted = True
    if not receiver.received:
        cause = receiver.fault or "it holds no video"
        raise TrackmineError(f"cannot read {without_secrets(url)}: {cause}; check the address and the camera")
    if receiver.fault:
        yield Problem(uri=without_secrets(url), cause=f"broke off ({receiver.fault}); the same command carries on")


class _Receiver(threading.Thread):
    def __init__(self, url: str, reconnect_seconds: float, start: Position) -> None:
        super().__init__(daemon=True)
        scheme, _, rest = url.partition("://")
        self._url = f"{scheme.lower()}://{rest}"
        self._reconnect_seconds = reconnect_seconds
        self._change = threading.Condition()
        self._held: deque[Frame] = deque(maxlen=1)
        self._ended = self.unwanted = False
        self._clock = time.monotonic()
        self._start = self._clock - start.time
        self._stamp: float | None = None
        self._opening: bytes | None = None  # the last connection's first packet
        self._is_recording = False
        self.received = start.number
        self.fault: str | None = None

    def newest(self) -> Frame | None:
        with self._change:
            self._change.wait_for(lambda: self._held or self._ended)
            self._change.notify()
            return self._held.pop() if self._held else None

    def run(self) -> None:
        try:
            self.fault = self._connect()
            while self.received and self._reopen():  # an address that never worked is a mistake
                pass
        finally:
            with self._change:
                self._ended = True
                self._change.notify()

    def _reopen(self) -> bool:
        """Whether more frames came. It returns when they have stopped again."""
        before, deadline = self.received, time.monotonic() + self._reconnect_seconds
        if self._reconnect_seconds and not self.unwanted:
            what = f"broke off ({self.fault})" if self.fault else "was closed"
            note = "%s %s; reopening it for up to %g s"
            logging.getLogger(__name__).warning(note, without_secrets(self._url), what, self._reconnect_seconds)
        while time.monotonic() < deadline and not self.unwanted:
            self._stamp = None
            fault = self._connect()
            if self._is_recording:
                break
            if self.received > before:
                self.fault = fault
                return True
            time.sleep(RETRY_PAUSE)
        return False

    def _connect(self) -> str | None:
        """Receive until the stream stops. Gives the cause, unless the camera closed it."""
        try:
            self._receive()
        except av.ExitError:
            return f"nothing came for {PATIENCE:.0f} s"
        except (av.FFmpegError, OSError) as error:
            return error.strerror or type(error).__name__  # the error's own text holds the password
        return None

    def _receive(self) -> None:
        with av.open(self._url, options=_OPTIONS, timeout=PATIENCE, metadata_errors="ignore") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                return
            stream, is_stamped = container.streams.video[0], container.format.name not in _UNSTAMPED
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            for packet in self._unless_replayed(_packets(container, stream)):
                if self.unwanted:
                    return
                try:
                    pictures = stream.decode(packet)
                except av.InvalidDataError:  # a lost packet, or a start between two keyframes
                    continue
                for picture in pictures:
                    self._offer(picture, picture.time if is_stamped else None, float(stream.sample_aspect_ratio or 1))

    def _unless_replayed(self, packets: Iterator[av.Packet | None]) -> Iterator[av.Packet | None]:
        """A server that closes the stream, and then begins it as before, has a recording and no camera."""
        if (first := next(packets, None)) is None or not first.size:
            return
        self._is_recording, self._opening = bytes(first) == self._opening and not self.fault, bytes(first)
        if not self._is_recording:
            yield first
            yield from packets

    def _offer(self, picture: av.VideoFrame, stamp: float | None, pixel_aspect: float) -> None:
        """A server that sends a recording faster than it was filmed is slowed, to the reader's pace or the film's."""
        step = 0.0 if stamp is None or self._stamp is None else min(max(stamp - self._stamp, 0), MAX_STEP)
        now = time.monotonic()
        self._clock, self._stamp = max(self._clock + step, now), stamp
        facts = self.received, self._clock - self._start, picture.width, picture.height, ""
        frame = Frame(*facts, partial(to_rgb, picture), pixel_aspect=pixel_aspect)
        with self._change:
            self._change.wait_for(lambda: not self._held, self._clock - now)
            self._held.append(frame)
            self.received += 1
            self._change.notify()


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet | None]:
    try:
        yield from container.demux(stream)
    except av.FFmpegError as error:
        if error.errno != errno.EIO:  # which is FFmpeg's word for a server that closed a stream of no stated length
            raise
        yield None  # drains the decoder
