"""What a folder holds, as its owner sees it: in natural order, without hidden and system files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from stat import S_ISDIR
from typing import Any, NamedTuple

from trackmine.files import Location
from trackmine.sources.source import Unusable

IMAGE_SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "bmp", "tif", "tiff", "webp", "avif", "heic", "heif", "hif"}
    | {"ppm", "pgm", "pbm", "pnm", "pfm"}
)
MASK_NAME = "ignore.png"
_SYSTEM_NAMES = frozenset(
    {"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir", "#recycle"}
    | {"thumbs.db", "desktop.ini"}
)
_DIGITS = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(r"(?<![0-9])(?<![0-9]\.)[0-9]+\.([0-9]+)(?![0-9]|\.[0-9])")
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "created")


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool
    stamp: str = ""
    """Changes when the file is written, by what storage knows: its modification time or ETag."""


def suffix(name: str) -> str:
    """In lower case, without its dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_mask(name: str) -> bool:
    return f".{name}".lower().endswith(f".{MASK_NAME}")


def is_frame(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES and not is_mask(name)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts: list = _DIGITS.split(name.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def in_frame_order(files: Iterable[Entry]) -> list[Entry]:
    """Sort in natural order, but names such as `12.25.png` and `12.5.png` as decimal numbers.

    Digits after a point are a counter if some end in 0 and none begins with it, as in `take1.9` and `take1.10`.
    """
    files = list(files)
    fractions = {digits for file in files if file.name.count(".") > 1 for digits in _DECIMAL.findall(file.name)}
    long = [digits for digits in fractions if len(digits) > 1]
    if not long or (
        any(digits.endswith("0") for digits in long) and not any(digits.startswith("0") for digits in long)
    ):
        return sorted(files, key=lambda file: natural_key(file.name))
    width = max(map(len, fractions))

    def padded(name: str) -> str:
        decimal = name if _DECIMAL.search(name) else re.sub(r"([0-9])(\.[^.]*)$", r"\1.0\2", name)
        return _DECIMAL.sub(lambda number: number[0] + "0" * (width - len(number[1])), decimal)

    return sorted(files, key=lambda file: (natural_key(padded(file.name)), file.name))


def list_folder(folder: Location) -> list[Entry]:
    """In no order. A missing folder holds nothing."""
    try:
        if folder.is_local:
            # fsspec is several times slower here, and leaves out a broken link, which is a frame to be named.
            with os.scandir(folder.path) as found:
                return [_local_entry(entry) for entry in found if not is_hidden(entry.name)]
        listed = folder.filesystem.ls(folder.path, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Unusable(folder, f"cannot be listed: {error.strerror or error}") from None
    inside = [info for info in listed if info["name"].rstrip("/") != folder.path]  # a bucket may list its own marker
    entries = map(_remote_entry, inside)
    return [entry for entry in entries if not is_hidden(entry.name)]


def entry_of(file: Location) -> Entry:
    return _local_entry(Path(file.path)) if file.is_local else _remote_entry(file.filesystem.info(file.path))


def stamp_of(file: Location) -> str:
    """Changes when a file is written. Empty if there is no such file."""
    try:
        return entry_of(file).stamp
    except OSError:
        return ""


def _local_entry(entry: os.DirEntry[str] | Path) -> Entry:
    try:
        facts = entry.stat()
    except OSError:
        return Entry(entry.name, 0, False)
    # The inode's own time shows an edit whose modification time was put back, as `cp -p` and rsync do.
    stamp = f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    return Entry(entry.name, facts.st_size, S_ISDIR(facts.st_mode), stamp)


def _remote_entry(info: dict[str, Any]) -> Entry:
    stamp = " ".join(str(info[key]) for key in _VERSION_KEYS if key in info)
    return Entry(PurePosixPath(info["name"]).name, info["size"] or 0, info["type"] == "directory", stamp)


def first_present(places: Iterable[Location]) -> Location | None:
    return next((place for place in places if place.exists()), None)


def real_path(where: Location) -> str:
    return os.path.realpath(where.path) if where.is_local else where.uri


def is_folder(location: Location) -> bool:
    return location.filesystem.isdir(location.path)


def read_lines(file: Location) -> list[str]:
    """The lines of a text file, stripped, with the blank ones."""
    try:
        return [line.strip() for line in file.read_bytes().decode("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise Unusable(file, f"cannot be read as UTF-8 text: {error}") from None
