"""Telling trackmine's outputs from the user's files, so that a repeated command replaces only its own.

A lone file carries a signature in its metadata. A folder lists its files in a ledger.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trackmine.errors import TrackmineError
from trackmine.files import Location

LEDGER = ".trackmine-files"
_ENDS = 1 << 16  # bytes. Parquet, MP4, PNG, SVG and PDF all keep their metadata this near to one end


def is_signed(file: Location, signature: str) -> bool:
    """Tell whether a file's metadata holds the text that its writer put there."""
    if not file.filesystem.isfile(file.path):
        return False
    with file.open() as stream:
        head = stream.read(_ENDS)
        stream.seek(max(0, file.filesystem.size(file.path) - _ENDS))
        return signature.encode() in head + stream.read()


def require_signed(file: Location, signature: str, option: str = "--out") -> None:
    """Refuse to replace a file that lacks the signature. `option` is the flag that chose the place."""
    if file.exists() and not is_signed(file, signature):
        raise _in_the_way(file, option)


def _in_the_way(file: Location, option: str = "--out") -> TrackmineError:
    return TrackmineError(f"{file} is in the way, and this command did not write it; move it or give another {option}")


@dataclass(frozen=True)
class OwnedFolder:
    """A folder of output. Its ledger lists a file before it is written, so a killed command can be repeated."""

    root: Location

    def owned(self) -> set[str]:
        if not (self.root / LEDGER).exists():
            return set()
        try:
            paths = [PurePosixPath(path) for path in json.loads((self.root / LEDGER).read_bytes())]
        except (ValueError, TypeError):
            raise TrackmineError(f"{self.root / LEDGER} is damaged; remove the folder or choose another") from None
        return {str(path) for path in paths if not path.is_absolute() and ".." not in path.parts}

    def claim(self, paths: Iterable[str]) -> None:
        """Reserve relative paths, or refuse if a file of the user's lies at one."""
        owned = self.owned()
        fresh = set(paths) - owned
        base = len(self.root.path) + 1
        if taken := sorted(fresh & {path[base:] for path in self.root.filesystem.find(self.root.path)}):
            raise _in_the_way(self.root / taken[0])
        self._list(owned | fresh)

    def keep_only(self, paths: Iterable[str]) -> None:
        """Delete what an earlier command wrote and this one did not."""
        kept = set(paths)
        stale = self.owned() - kept
        for path in stale:
            (self.root / path).remove()
        if self.root.is_local:
            folders = {Path(self.root.path, folder) for path in stale for folder in PurePosixPath(path).parents[:-1]}
            for folder in sorted(folders, reverse=True):
                if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                    folder.rmdir()
        self._list(kept)

    def _list(self, paths: set[str]) -> None:
        (self.root / LEDGER).write_bytes(json.dumps(sorted(paths)).encode())
