"""The files and folders that an input names."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import has_magic

from trackmine.files import Location
from trackmine.sources.listing import list_folder, natural_key

_MAX_DEPTH = 32  # of `**`, which a link to a parent would otherwise follow without end


def expand(pattern: Location) -> list[Location]:
    """In natural order. At each level, a name that exists as it is written wins over its reading as a pattern."""
    parts = []
    while has_magic(pattern.uri) and not pattern.exists() and pattern.parent != pattern:
        parts.append(pattern.name)
        pattern = pattern.parent
    return list(dict.fromkeys(_match(pattern, parts[::-1], 0))) if pattern.exists() else []


def _match(folder: Location, parts: list[str], depth: int) -> Iterator[Location]:
    if not parts:
        yield folder
        return
    part, rest = parts[0], parts[1:]
    entries = sorted(list_folder(folder), key=lambda entry: natural_key(entry.name))
    if part == "**":
        yield from _match(folder, rest, depth)
        for entry in entries:
            if rest and entry.is_folder and depth < _MAX_DEPTH:
                yield from _match(folder / entry.name, parts, depth + 1)
        return
    for entry in [e for e in entries if e.name == part] or [e for e in entries if fnmatchcase(e.name, part)]:
        if entry.is_folder or not rest:
            yield from _match(folder / entry.name, rest, depth)
