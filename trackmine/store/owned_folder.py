"""A folder of output that can be written again without touching anything of the user's."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trackmine.errors import TrackmineError
from trackmine.files import Location

LEDGER = ".trackmine-files"


@dataclass(frozen=True)
class OwnedFolder:
    """Its ledger lists a file before the file is written, so a command that was killed can be repeated."""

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
            raise TrackmineError(f"{self.root / taken[0]} is in the way, and trackmine did not write it; move it")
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
