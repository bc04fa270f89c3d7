"""The SQLite file of a ROS 2 bag."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import apsw

from trackmine.files import Location
from trackmine.sources.ros.storage import CUT_SHORT, DAMAGED, Contents, Message, Topic, Unreadable

_READ_ONLY = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
_UNCOMMITTED = "has messages in its -wal file that can be read only from a local disk"


class SqliteFile:
    MAGIC = b"SQLite format 3\0"

    def __init__(self, stream: IO[bytes], size: int, file: Location) -> None:
        self._stream, self._size, self._file = stream, size, file

    def contents(self) -> Contents:
        found = Contents(fault=_UNCOMMITTED if self._has_log() and not self._file.is_local else None)
        try:
            with self._connect() as database:
                rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
                found.topics = {row[0]: Topic(*row[1:]) for row in rows}
                for row, channel in database.execute("SELECT id, topic_id FROM messages ORDER BY id"):
                    found.add(row, row + 1, [channel])
        except apsw.Error:
            found.fault = DAMAGED
        if self._is_cut_short():
            found.fault = CUT_SHORT
            self._drop_torn_end(found)
        return found

    def messages(self, start: int, stop: int, channels: Collection[int]) -> Iterator[Message | Unreadable]:
        # The plus keeps SQLite on the table's own order, whatever indexes a tool has added.
        sql = f"""
            SELECT id, topic_id, timestamp, data FROM messages
            WHERE id >= ? AND id < ? AND +topic_id IN ({", ".join("?" * len(channels))}) ORDER BY id
        """
        try:
            with self._connect() as database:
                for _, *fields in database.execute(sql, (start, stop, *channels)):
                    yield Message(*fields)
        except apsw.Error:
            yield Unreadable(stop)

    def _drop_torn_end(self, found: Contents) -> None:
        """A row can be listed while its picture lies beyond the cut."""
        while found.blocks:
            start, stop, counts = found.blocks.pop()
            whole = [each.channel for each in self.messages(start, stop, list(counts)) if isinstance(each, Message)]
            if whole:
                found.add(start, stop, whole)
                return

    def _is_cut_short(self) -> bool:
        self._stream.seek(0)
        header = self._stream.read(32)
        page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
        return not self._has_log() and (65536 if page_size == 1 else page_size) * pages > self._size

    def _has_log(self) -> bool:
        """A recorder that was killed leaves its last messages in SQLite's write-ahead log."""
        log = Location(f"{self._file.uri}-wal")
        return log.exists() and log.filesystem.size(log.path) > 0

    @contextmanager
    def _connect(self) -> Iterator[apsw.Connection]:
        if self._file.is_local and self._has_log():
            with closing(apsw.Connection(f"{Path(self._file.path).as_uri()}?mode=ro", _READ_ONLY)) as database:
                yield database
            return
        system = _StreamSystem(self._stream, self._size)
        with closing(apsw.Connection("file:bag?immutable=1", _READ_ONLY, system.name)) as database:
            database.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file that is shorter than it states
            yield database


class _StreamSystem(apsw.VFS):
    """Lets SQLite read pages from a stream, such as an object in a bucket."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self.name, self._file = uuid.uuid4().hex, _StreamFile(stream, size)
        super().__init__(self.name, "")

    def xOpen(self, name: object, flags: list[int]) -> Any:
        return self._file


class _StreamFile:
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size

    def xRead(self, amount: int, offset: int) -> bytes:
        self._stream.seek(min(offset, self._size))
        return self._stream.read(amount)

    def xFileSize(self) -> int:
        return self._size

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xClose(self) -> None:
        """The stream belongs to the caller."""
