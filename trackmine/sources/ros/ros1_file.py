"""A ROS 1 bag, in version 2.0 of its format."""

import io
import struct
from contextlib import suppress

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from trackmine.sources.ros.storage import (
    CUT_SHORT,
    MAX_RECORD,
    UNINDEXED,
    BagRecord,
    Block,
    ChunkedFile,
    Contents,
    Message,
    Topic,
    decompress,
)


class Ros1File(ChunkedFile):
    MAGIC = b"#ROSBAG V2.0\n"
    FAULTS = (*ChunkedFile.FAULTS, ReaderError)

    def is_encrypted(self) -> bool:
        with suppress(*self.FAULTS):
            return bool(self._header(len(self.MAGIC))[0].get("encryptor"))
        return False

    def _index(self) -> Contents | None:
        bag = self._header(len(self.MAGIC))[0]
        if not (end := bag.get_uint64("index_pos")):
            return None
        index, chunks, position = BagRecord(end), {}, end
        for _ in range(bag.get_uint32("conn_count") + bag.get_uint32("chunk_count")):
            header, start, position = self._header(position)
            if position > self._size:
                return None
            data = self._read(start, position - start)
            if header.get_uint8("op") == RecordType.CHUNK_INFO:
                chunks[header.get_uint64("chunk_pos")] = dict(struct.iter_unpack("<II", data))
            else:
                _take(index, header, data)
        starts = sorted(chunks)
        blocks = [Block(start, stop, chunks[start]) for start, stop in zip(starts, [*starts[1:], end], strict=False)]
        return Contents(index.topics, blocks) if blocks else None

    def _unfinished(self) -> str | None:
        with suppress(*self.FAULTS):
            bag = self._header(len(self.MAGIC))[0]
            if bag.get_uint64("index_pos") <= self._size:
                return UNINDEXED
        return CUT_SHORT

    def _record(self, position: int) -> BagRecord:
        header, start, stop = self._header(position)
        kind = RecordType(header.get_uint8("op"))
        if kind != RecordType.CHUNK:
            record = BagRecord(stop, whole=stop <= self._size)
            if record.whole and kind in (RecordType.MSGDATA, RecordType.CONNECTION):
                _take(record, header, self._read(start, stop - start))
            return record
        # A chunk that was still open states no size. If it is not compressed, its records simply follow.
        codec = header.get_string("compression")
        is_open = start == stop and codec != "none"
        stop = min(self._size, start + MAX_RECORD) if is_open else stop
        content = memoryview(decompress(self._read(start, stop - start), codec))
        record, offset = BagRecord(stop, whole=False), 0
        with suppress(*self.FAULTS):
            while offset < len(content):
                inner, data, offset = _inner_record(content, offset)
                _take(record, inner, data)
            record.whole = not is_open and len(content) == header.get_uint32("size")
        return record

    def _header(self, position: int) -> tuple[Header, int, int]:
        """Read a record's header, and where its data starts and stops."""
        (length,) = struct.unpack("<I", self._read(position, 4))
        stream = io.BytesIO(self._read(position, length + 8))
        header, size = Header.read(stream), read_uint32(stream)
        return header, position + length + 8, position + length + 8 + size


def _inner_record(content: memoryview, offset: int) -> tuple[Header, memoryview, int]:
    start = offset + struct.unpack_from("<I", content, offset)[0] + 8
    stop = start + struct.unpack_from("<I", content, start - 4)[0]
    if stop > len(content):
        raise EOFError
    return Header.read(io.BytesIO(content[offset:start])), content[start:stop], stop


def _take(record: BagRecord, header: Header, data: bytes | memoryview) -> None:
    channel = header.get_uint32("conn")
    if header.get_uint8("op") == RecordType.MSGDATA:
        record.messages.append(Message(channel, header.get_time("time"), data))
        return
    fields = Header.read(io.BytesIO(struct.pack("<I", len(data)) + data))
    kind, definition = normalize_msgtype(fields.get_string("type")), fields["message_definition"]
    record.topics[channel] = Topic(header.get_string("topic"), kind, "ros1", definition.decode(errors="replace"))
