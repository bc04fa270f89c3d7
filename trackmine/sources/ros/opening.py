"""Opens one file of a bag, from a disk or a bucket, as the storage that its first bytes name."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, cast

import pyarrow as pa

from trackmine.files import Location
from trackmine.sources.listing import stamp_of
from trackmine.sources.ros.mcap_file import McapFile
from trackmine.sources.ros.ros1_file import Ros1File
from trackmine.sources.ros.sqlite_file import SqliteFile
from trackmine.sources.ros.storage import Storage
from trackmine.sources.source import Unusable

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READ_AHEAD = 1 << 17  # bytes; chunks are fetched whole, so this serves only small records and SQLite's pages


@contextmanager
def open_storage(file: Location) -> Iterator[Storage]:
    with ExitStack() as stack:
        if not (size := file.filesystem.size(file.path)):
            raise Unusable(file, "is empty")
        stream = stack.enter_context(file.filesystem.open(file.path, block_size=_READ_AHEAD, cache_type="readahead"))
        if (magic := stream.read(16)).startswith(ZSTD_MAGIC):
            # A map has its own position, so that several readers can share one unpacked copy.
            unpacked = _unpacked(file, stamp_of(file))
            mapped = stack.enter_context(mmap.mmap(unpacked.fileno(), 0, access=mmap.ACCESS_READ))
            stream, size, magic = cast(IO[bytes], mapped), len(mapped), mapped[:16]
        if magic.startswith(SqliteFile.MAGIC):
            yield SqliteFile(stream, size, file)
        elif magic.startswith(McapFile.MAGIC):
            yield McapFile(stream, size)
        elif not magic.startswith(Ros1File.MAGIC):
            raise Unusable(file, "is not a ROS 1 bag of format 2.0, an MCAP file or a ROS 2 database")
        elif (bag := Ros1File(stream, size)).is_encrypted():
            raise Unusable(file, "is encrypted; run `rosbag decrypt` on it")
        else:
            yield bag


@lru_cache(maxsize=2)
def _unpacked(file: Location, stamp: object) -> IO[bytes]:
    """Unpack a file that was compressed as a whole, which allows no seeking. The copy has no name to leave behind."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with file.open() as packed:
        try:
            shutil.copyfileobj(pa.CompressedInputStream(packed, "zstd"), copy)
        except OSError as error:
            if error.errno:  # the disk is at fault; damage to the file has no number, and leaves a shorter copy
                raise
    copy.flush()
    if not os.fstat(copy.fileno()).st_size:
        raise Unusable(file, "cannot be unpacked as zstd")
    return copy
