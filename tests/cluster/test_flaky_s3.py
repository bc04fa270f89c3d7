"""One object on an S3 server, on loopback, that fails as it is told to."""

import os
import re
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from trackmine.buckets import StorageError
from trackmine.files import Location

pytestmark = pytest.mark.cluster

SIZE = 5 << 20
CONTENT = os.urandom(SIZE)
OBJECT = Location("s3://tests/model.safetensors")


class Flaky(BaseHTTPRequestHandler):
    faults = []
    """What becomes of the next GET requests."""

    def do_HEAD(self, status=200, length=SIZE):
        self.send_response(status)
        self.send_header("Content-Length", length)
        self.send_header("ETag", '"one"')
        self.end_headers()

    def do_GET(self):
        fault = self.faults.pop(0) if self.faults else None
        start, end = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
        body = CONTENT[int(start) : int(end or len(CONTENT)) + 1]
        if isinstance(fault, int):
            self.do_HEAD(fault, 0)
        elif fault != "silent":
            self.do_HEAD(206 if "Range" in self.headers else 200, len(body))
            self.wfile.write(body[: len(body) // 2] if fault else body)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    from s3fs import S3FileSystem

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        S3FileSystem.clear_instance_cache()
        yield
        S3FileSystem.clear_instance_cache()
        server.shutdown()


@pytest.mark.parametrize("faults", [["cut"], ["reset", "silent"], [503, "cut"]], ids=str)
def test_every_way_of_reading_outlasts_a_dropped_connection(faults, tmp_path):
    def downloaded():
        OBJECT.download(tmp_path / "copy")
        return (tmp_path / "copy").read_bytes()

    for read in (OBJECT.read_bytes, downloaded, lambda: OBJECT.open().read()):
        Flaky.faults = list(faults)
        assert bool(read() == CONTENT) and not Flaky.faults


def test_a_lasting_fault_is_named(monkeypatch):
    monkeypatch.setenv("TRACKMINE_STORAGE_SECONDS", "1")
    Flaky.faults = [503] * 9
    with pytest.raises(StorageError, match=r"s3://tests/model\.safetensors has not answered for 1 s \(status 503"):
        OBJECT.read_bytes()
    Flaky.faults = [403]
    with pytest.raises(PermissionError, match="check your AWS credentials"):
        OBJECT.read_bytes()
    with pytest.raises(StorageError, match="a bucket's name"):
        Location("s3://my videos/run").exists()


@pytest.mark.parametrize(("profile", "said"), [(None, "Unable to locate credentials"), ("absent", "profile")])
def test_missing_credentials_are_named(profile, said, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    if profile:
        monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(StorageError, match=said):
        OBJECT.read_bytes()
