"""A camera that these tests serve on loopback."""

import os
import signal
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, pairwise

import av
import cv2
import numpy as np
import pytest

import trackmine
from tests.recordings import panning, write_video
from trackmine.detectors.feeds import find_feeds
from trackmine.detectors.guarded_decoding import decoding_in_subprocess
from trackmine.errors import TrackmineError
from trackmine.schemas.recordings import Problem
from trackmine.schemas.settings.detection import FeedSettings
from trackmine.sources.demo import demo_clip
from trackmine.sources.video import live
from trackmine.sources.video.live import read_live, without_secrets

FIRST = 120  # frame of the demo clip that shows a person
BOUNDARY = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


@contextmanager
def camera(chunks, pause=0.01, kind="multipart/x-mixed-replace; boundary=frame", status=200, then=0.0):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            with suppress(ConnectionError):
                for chunk in chunks:
                    self.wfile.write(chunk)
                    time.sleep(pause)
                time.sleep(then)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://admin:hunter2@127.0.0.1:{server.server_port}/video?key=hunter3"
        server.shutdown()


def flaky_camera(*visits):
    """Each connection gets the next of `visits`: pictures, and whether the line is then cut or closed."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        with listener:
            for pictures, is_cut in visits:
                with listener.accept()[0] as line:
                    line.recv(65536)
                    line.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
                    for chunk in motion_jpeg(pictures):
                        line.sendall(chunk)
                        time.sleep(0.01)
                    line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_cut, 0))

    threading.Thread(target=serve, daemon=True).start()
    return f"http://admin:hunter2@127.0.0.1:{listener.getsockname()[1]}/video"


def motion_jpeg(pictures):
    for picture in pictures:
        jpeg = cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
        yield BOUNDARY % len(jpeg) + jpeg + b"\r\n"


def greys(count):
    return [np.full((48, 64, 3), 4 * index, np.uint8) for index in range(count)]


def test_a_slow_reader_gets_the_newest_frames_and_the_others_are_dropped():
    seen = []
    with camera(motion_jpeg(greys(60))) as url:
        for frame in read_live(url):
            seen.append(frame.number)
            assert frame.read((32, 24)).mean() == pytest.approx(4 * frame.number, abs=3)
            time.sleep(0.1)
    assert seen == sorted(set(seen))
    assert seen[-1] == 59
    assert len(seen) < 60


def test_h264_in_a_transport_stream_is_read_whole_though_it_is_sent_in_one_burst(tmp_path):
    pictures = panning(20)
    with camera([write_video(tmp_path / "clip.ts", pictures, fps=2).read_bytes()], kind="video/mp2t") as url:
        frames = list(read_live(url))
    assert [frame.number for frame in frames] == list(range(20))
    assert np.abs(frames[-1].read((96, 64)).astype(int) - pictures[-1]).mean() < 12


def test_a_camera_that_falls_silent_is_given_up_and_named(monkeypatch):
    monkeypatch.setattr(live, "PATIENCE", 1.0)
    with camera(motion_jpeg(greys(40)), pause=0, then=10) as url:
        *frames, last = read_live(url)
    assert frames
    assert isinstance(last, Problem)
    assert "hunter" not in last.uri + last.cause


def test_a_broken_stream_is_reopened_until_the_camera_is_back(monkeypatch, caplog):
    monkeypatch.setattr(live, "RETRY_PAUSE", 0.05)
    pictures = greys(60)
    url = flaky_camera((pictures[:30], True), ([], True), ([], False), (pictures[30:], False))
    frames = list(read_live(url, reconnect_seconds=2))
    assert not any(isinstance(frame, Problem) for frame in frames)
    assert [frame.number for frame in frames] == sorted({frame.number for frame in frames})
    assert frames[-1].read((32, 24)).mean() == pytest.approx(pictures[-1].mean(), abs=3)
    assert "hunter" not in caplog.text


def test_a_stream_that_the_camera_closes_is_reopened(monkeypatch):
    monkeypatch.setattr(live, "RETRY_PAUSE", 0.05)
    pictures = greys(60)
    url = flaky_camera((pictures[:30], False), (pictures[30:], False), *[([], False)] * 50)
    *_, last = read_live(url, reconnect_seconds=0.5)
    assert last.number == 59


def test_a_recording_on_a_server_is_read_once(tmp_path):
    with camera([write_video(tmp_path / "clip.ts", panning(20), fps=2).read_bytes()], kind="video/mp2t") as url:
        assert [frame.number for frame in islice(read_live(url, reconnect_seconds=20), 30)] == list(range(20))


def crashing(reading):
    """A decoder that dies on the greys from 40 to 120."""
    for frame in reading():
        if 40 <= frame.read((32, 24)).mean() <= 120:
            os.kill(os.getpid(), signal.SIGKILL)
        yield frame


@pytest.mark.parametrize("recovers", [True, False])
def test_a_stream_that_crashes_the_decoder_is_reopened_and_its_frames_count_on(monkeypatch, recovers):
    monkeypatch.setattr(live, "RETRY_PAUSE", 0.05)
    pictures, problems = greys(60), []

    class Visits:
        count = 0

        def __iter__(self):
            self.count += 1
            return motion_jpeg(pictures[:30] if self.count == 1 else pictures[40:] if recovers else pictures[15:30])

    with decoding_in_subprocess(), camera(Visits(), pause=0.03) as url:
        [feed], _ = find_feeds(url, FeedSettings(reconnect_seconds=1))
        frames = list(feed.frames(problems, crashing))
    assert frames and all(a.number < b.number and a.time < b.time for a, b in pairwise(frames))
    assert (frames[-1].read((32, 24)).mean() > 230, len(problems)) == (recovers, 1 - recovers)


def test_a_camera_that_does_not_come_back_is_given_up(monkeypatch):
    monkeypatch.setattr(live, "RETRY_PAUSE", 0.05)
    *frames, last = read_live(flaky_camera((greys(30), True), *[([], True)] * 50), reconnect_seconds=0.3)
    assert frames
    assert "broke off" in last.cause


@pytest.mark.parametrize(
    ("status", "body"), [(401, b""), (200, b"<html>Log in</html>"), (200, b"ffconcat version 1.0\nfile clip.ts\n")]
)
def test_what_is_not_a_stream_is_refused_without_showing_the_password(status, body):
    with camera([body], kind="text/plain", status=status) as url, pytest.raises(TrackmineError) as refusal:
        list(read_live(url))
    assert "cannot read http://127.0.0.1" in str(refusal.value)
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize("secret", ["a:b", "a:p@ss", "a:p/w", "a:p#w", "a:p?w"])
def test_no_part_of_a_password_is_shown(secret):
    assert without_secrets(f"rtsp://{secret}@127.0.0.1:554/main?key=1") == "rtsp://127.0.0.1:554/main"


def test_the_oracle_teaches_a_detector_from_a_live_stream_and_knows_its_own_classes(tmp_path):
    with av.open(demo_clip()) as clip:
        pictures = [frame.to_ndarray(format="rgb24") for frame in islice(clip.decode(video=0), FIRST, FIRST + 4)]
    with camera(list(motion_jpeg(pictures * 4)), pause=0.1) as url:
        with pytest.raises(TrackmineError, match="no class 'persn'; the nearest are person"):
            trackmine.adapt(url, tmp_path / "model", label="persn")
        done = trackmine.adapt(
            url, tmp_path / "model", label="Person", detector="linear", features="fisher", feature_pixels=100_000
        )
    assert done.seeds
    assert b"hunter" not in (tmp_path / "model/camera.json").read_bytes()
    write_video(tmp_path / "clip.mp4", pictures)
    found = trackmine.detect(
        tmp_path / "model", tmp_path / "clip.mp4", tmp_path / "b.parquet", min_score=0.01, video=tmp_path / "b.mp4"
    )
    assert found.boxes
    assert (tmp_path / "b.mp4").exists()
