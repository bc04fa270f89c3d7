"""What a folder holds, as its owner sees it: in natural order, without hidden and system files."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from trackmine.files import Location
from trackmine.sources.source import Unusable

IMAGE_SUFFIXES = frozenset({"jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "ppm", "pgm"})
MASK_NAME = "ignore.png"
_SYSTEM_NAMES = frozenset({"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir", "#recycle"})
_DIGITS = re.compile(r"([0-9]+)")


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool


def suffix(name: str) -> str:
    """In lower case, without its dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_mask(name: str) -> bool:
    return f".{name}".lower().endswith(f".{MASK_NAME}")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts: list = _DIGITS.split(name.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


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
    entries = [Entry(PurePosixPath(i["name"]).name, i["size"] or 0, i["type"] == "directory") for i in inside]
    return [entry for entry in entries if not is_hidden(entry.name)]


def _local_entry(entry: os.DirEntry[str]) -> Entry:
    try:
        return Entry(entry.name, entry.stat().st_size, entry.is_dir())
    except OSError:
        return Entry(entry.name, 0, False)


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
