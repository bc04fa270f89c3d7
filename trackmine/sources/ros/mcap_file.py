"""An MCAP file, of any profile."""

import base64
import io
import struct
import zlib
from contextlib import suppress
from typing import IO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, Schema
from rosbags.typesys.msg import normalize_msgtype

from trackmine.sources.ros.storage import (
    CUT_SHORT,
    MAX_RECORD,
    BagRecord,
    Block,
    ChunkedFile,
    Contents,
    Message,
    Topic,
    decompress,
)

_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_INDEX_HEAD, _INDEX_ENTRY = 15, 16  # bytes of a message index record, and of each message in it
_WANTED = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)


class McapFile(ChunkedFile):
    MAGIC = b"\x89MCAP0\r\n"
    FAULTS = (*ChunkedFile.FAULTS, McapError, StopIteration)

    def __init__(self, stream: IO[bytes], size: int) -> None:
        super().__init__(stream, size)
        self._schemas: dict[int, Schema] = {}

    def _index(self) -> Contents | None:
        if self._read(self._size - len(self.MAGIC), len(self.MAGIC)) != self.MAGIC:
            return None
        self._stream.seek(0)
        summary = SeekingReader(self._stream, record_size_limit=MAX_RECORD).get_summary()
        if not (summary and summary.chunk_indexes):
            return None
        self._schemas = dict(summary.schemas)
        blocks = sorted(map(_block, summary.chunk_indexes), key=lambda block: block.start)
        channels = {channel for block in blocks for channel in block.counts}
        counted = sum(sum(block.counts.values()) for block in blocks)
        if not counted or (summary.statistics and summary.statistics.message_count != counted):
            return None
        topics = {channel: self._topic(summary.channels[channel]) for channel in channels}
        is_described = all(summary.channels[channel].schema_id in (0, *self._schemas) for channel in channels)
        return Contents(topics, blocks) if is_described else None

    def _unfinished(self) -> str | None:
        return CUT_SHORT

    def _record(self, position: int) -> BagRecord:
        opcode, length = _RECORD.unpack(self._read(position, _RECORD.size))
        if not opcode:
            raise ValueError("a file that lost power can end in zeros")
        start = position + _RECORD.size
        record = BagRecord(start + length, whole=start + length <= self._size, ends_data=opcode == Opcode.DATA_END)
        if opcode == Opcode.CHUNK:
            self._take_chunk(record, Chunk.read(_fields(self._read(start, length))))
        elif opcode in _WANTED and record.whole:
            self._take(record, opcode, memoryview(self._read(start, length)))
        return record

    def _take_chunk(self, record: BagRecord, chunk: Chunk) -> None:
        content, offset = memoryview(decompress(chunk.data, chunk.compression)), 0
        is_stored_whole, record.whole = record.whole, False
        if is_stored_whole and chunk.uncompressed_crc not in (0, zlib.crc32(content)):
            return
        with suppress(*self.FAULTS):
            while offset < len(content):
                opcode, length = _RECORD.unpack_from(content, offset)
                start, offset = offset + _RECORD.size, offset + _RECORD.size + length
                if offset > len(content):
                    return
                self._take(record, opcode, content[start:offset])
            record.whole = len(content) == chunk.uncompressed_size

    def _take(self, record: BagRecord, opcode: int, data: memoryview) -> None:
        if opcode == Opcode.MESSAGE:
            channel, _, logged, _ = _MESSAGE.unpack_from(data)
            record.messages.append(Message(channel, logged, data[_MESSAGE.size :]))
        elif opcode == Opcode.SCHEMA:
            schema = Schema.read(_fields(data))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            found = Channel.read(_fields(data))
            record.topics[found.id] = self._topic(found)

    def _topic(self, channel: Channel) -> Topic:
        if not (schema := self._schemas.get(channel.schema_id)):
            return Topic(channel.topic, "", channel.message_encoding)
        if schema.encoding == "protobuf":
            return Topic(channel.topic, schema.name, channel.message_encoding, base64.b64encode(schema.data).decode())
        definition = schema.data.decode(errors="replace") if schema.encoding in ("ros1msg", "ros2msg") else ""
        name = normalize_msgtype(schema.name) if "/" in schema.name else schema.name
        return Topic(channel.topic, name, channel.message_encoding, definition)


def _fields(data: bytes | memoryview) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(data))


def _block(chunk: ChunkIndex) -> Block:
    """Count a chunk's messages by the sizes of the message indexes that follow it, without reading them."""
    stop = chunk.chunk_start_offset + chunk.chunk_length
    channels = sorted(chunk.message_index_offsets, key=chunk.message_index_offsets.__getitem__)
    edges = [*sorted(chunk.message_index_offsets.values()), stop + chunk.message_index_length]
    counts = {each: (edges[n + 1] - edges[n] - _INDEX_HEAD) // _INDEX_ENTRY for n, each in enumerate(channels)}
    return Block(chunk.chunk_start_offset, stop, counts)
