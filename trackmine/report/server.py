"""`review` over HTTP, on loopback."""

import json
import re
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import duckdb
from pydantic import TypeAdapter

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.report.peers import is_stranger
from trackmine.report.session import EditRequest, Session
from trackmine.report.thumbnails import CropShelf

HOST = "127.0.0.1"
MAX_BODY = 16 << 20  # bytes
MAX_PAGE = 1000  # tracks

# Any port, for a tunnel. Another name would be a web site that has pointed its own name at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TRACK_IDS = TypeAdapter(list[str])


class Reply(NamedTuple):
    body: bytes
    kind: str
    status: HTTPStatus = HTTPStatus.OK
    headers: tuple[tuple[str, str], ...] = ()


class ReviewServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64

    session: Session
    shelf: CropShelf
    video: Location

    def __init__(self, port: int, all_users: bool) -> None:
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise TrackmineError(f"port {port} cannot be used ({error.strerror}); choose another --port") from None
        self.address, self.all_users = (HOST, self.server_address[1]), all_users
        self.url = f"http://{HOST}:{self.address[1]}/"
        self.session_lock, self.shelf_lock = threading.Lock(), threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self._is_admitted = self.server.all_users or not is_stranger(self.client_address, self.server.address)
        with suppress(ConnectionError):  # a browser drops the requests of pictures that it no longer shows
            super().handle()

    def do_GET(self) -> None:
        reply = self._checked_reply()
        if reply.status >= HTTPStatus.BAD_REQUEST:
            self.close_connection = True  # its body may be unread
        self.send_response(reply.status)
        caching = "private, max-age=600" if reply.kind == "image/jpeg" else "no-store"
        own = {"Content-Type": reply.kind, "Content-Length": str(len(reply.body)), "Cache-Control": caching}
        for name, value in (_HEADERS | own | dict(reply.headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_GET

    def log_message(self, *_: Any) -> None:
        """A line for each picture would bury the address."""

    def _checked_reply(self) -> Reply:
        if not self._is_admitted:
            return _json({"error": "this review is another user's; they can give --all-users"}, HTTPStatus.FORBIDDEN)
        host = self.headers.get("Host", "")
        # A browser names the page that sends a POST in `Origin`, and no page can set that header.
        if not _OWN_HOST.fullmatch(host) or (self.command == "POST" and self.headers["Origin"] != f"http://{host}"):
            return _json({"error": "only the review page itself may ask this"}, HTTPStatus.FORBIDDEN)
        try:
            url = urlsplit(self.path)
            return self._post(url.path) if self.command == "POST" else self._get(url.path, dict(parse_qsl(url.query)))
        except LookupError:
            return _json({"error": "there is no such thing; reload the page"}, HTTPStatus.NOT_FOUND)
        except (TrackmineError, ValueError, OSError, duckdb.Error) as error:
            return _json({"error": str(error)}, HTTPStatus.BAD_REQUEST)

    def _get(self, path: str, query: dict[str, str]) -> Reply:
        if path == "/crop":
            with self.server.shelf_lock:
                return Reply(self.server.shelf.crop(query["track"]), "image/jpeg")
        if path == f"/{self.server.video.name}":
            return self._video()
        session = self.server.session
        with self.server.session_lock:
            match path:
                case "/":
                    return Reply(session.page(), "text/html; charset=utf-8")
                case "/frame":
                    return Reply(session.thumbnail(query["sequence"], int(query["frame"])), "image/jpeg")
                case "/moment":
                    return Reply(session.moment(query["sequence"], query["track"], int(query["frame"])), "image/jpeg")
                case "/api/group":
                    return _json(session.group(query["key"], int(query["offset"]), min(int(query["limit"]), MAX_PAGE)))
                case "/api/detail":
                    return _json(session.detail(query["track"]))
                case "/api/suggested":
                    return _json(session.suggested())
                case "/api/map":
                    return _json(session.map())
        raise LookupError(path)

    def _post(self, path: str) -> Reply:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY:
            raise TrackmineError(f"a request holds at most {MAX_BODY} bytes; use `trackmine name` for more")
        body, session = self.rfile.read(length), self.server.session
        with self.server.session_lock:
            match path:
                case "/api/cards":
                    return _json(session.cards(_TRACK_IDS.validate_json(body)))
                case "/api/edit":
                    return _json(session.edit(EditRequest.model_validate_json(body)))
                case "/api/undo":
                    return _json(session.undo())
        raise LookupError(path)

    def _video(self) -> Reply:
        """A browser can seek in a video only by asking for its rest."""
        content = self.server.video.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted or int(wanted[1]) >= len(content):
            return Reply(content, "video/webm")
        start, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
        extent = (("Content-Range", f"bytes {start}-{last}/{len(content)}"), ("Accept-Ranges", "bytes"))
        return Reply(content[start : last + 1], "video/webm", HTTPStatus.PARTIAL_CONTENT, extent)


def _json(value: Any, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(json.dumps(value).encode(), "application/json", status)
