"""What a folder holds, as its owner sees it: in natural order, without hidden and system files."""

import posixpath
import re
from typing import NamedTuple

from trackmine.files import Location
from trackmine.sources.faults import Unusable

IMAGE_SUFFIXES = frozenset({"jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "ppm", "pgm"})
VIDEO_SUFFIXES = frozenset(
    {"mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "wmv", "flv", "mpg", "mpeg", "m2v", "vob", "ts", "mts", "m2ts"}
    | {"h264", "264", "h265", "265", "hevc"}
)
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


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts: list = _DIGITS.split(name.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def list_folder(folder: Location) -> list[Entry]:
    """In no order. A missing folder holds nothing."""
    filesystem, path = folder.filesystem, folder.path
    try:
        found = filesystem.ls(path, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return []
    entries = []
    for info in found:
        name = info["name"].rpartition("/")[2]
        if name and not is_hidden(name) and info["name"] != path:
            if info.get("islink") and filesystem.exists(info["name"]):
                info = filesystem.info(posixpath.join(path, name))
            entries.append(Entry(name, info["size"] or 0, info["type"] == "directory"))
    return entries


def is_folder(location: Location) -> bool:
    return location.filesystem.isdir(location.path)


def read_lines(file: Location) -> list[str]:
    """The lines of a text file, stripped, with the blank ones."""
    try:
        return [line.strip() for line in file.read_bytes().decode("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise Unusable(file, f"cannot be read as UTF-8 text: {error}") from None
