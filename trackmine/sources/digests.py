"""Digests and checksums of content."""

import hashlib
import zlib
from concurrent.futures import ThreadPoolExecutor

from trackmine.files import Location

_DIGEST_BYTES = 12
_PIECE_BYTES = 1 << 16
_REQUESTS_AT_ONCE = 8


def digest(*parts: object) -> str:
    """Of bytes, and of plain values by their `repr`."""
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        total.update(len(content).to_bytes(8))
        total.update(content)
    return total.digest()[:_DIGEST_BYTES].hex()


def sample_file(file: Location, pieces: int) -> str:
    """A digest of a file's size and of evenly spaced 64 KiB pieces of it, which cover a small file whole."""
    filesystem, path = file.filesystem, file.path
    size = filesystem.size(path)
    if not size:
        return digest(b"")  # opening a named pipe would wait for ever
    if size <= pieces * _PIECE_BYTES:
        return digest(filesystem.cat_file(path))
    starts = [(size - _PIECE_BYTES) * index // (pieces - 1) for index in range(pieces)]
    ends = [start + _PIECE_BYTES for start in starts]
    return digest(size, *filesystem.cat_ranges([path] * pieces, starts, ends, on_error="raise"))


def checksum(content: bytes | memoryview) -> str:
    """Eight hex digits of one frame's bytes."""
    return f"{zlib.crc32(content):08x}"


def checksum_files(files: list[Location]) -> list[str]:
    """Read each file whole. One that cannot be read has an empty checksum."""
    with ThreadPoolExecutor(1 if all(file.is_local for file in files[:1]) else _REQUESTS_AT_ONCE) as threads:
        return list(threads.map(_checksum_file, files))


def _checksum_file(file: Location) -> str:
    try:
        is_pipe = file.is_local and not file.filesystem.size(file.path)
        return checksum(b"" if is_pipe else file.read_bytes())
    except OSError:
        return ""
