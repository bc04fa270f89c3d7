"""Files on a local disk or on object storage, written so that a reader never sees half of one."""

from __future__ import annotations

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from trackmine.buckets import open_filesystem
from trackmine.errors import TrackmineError

PathOrUrl = str | os.PathLike[str]
STAGING_SUFFIX = ".staging"


@dataclass(frozen=True)
class Location:
    """A file or a folder. `uri` is an absolute path or a URL, and never a pattern."""

    uri: str

    @classmethod
    def of(cls, where: PathOrUrl) -> Location:
        text = os.fspath(where)
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(Path(text).expanduser()))  # noqa: PTH100

    def __truediv__(self, name: str) -> Location:
        return Location(posixpath.join(self.uri, name))

    def __str__(self) -> str:
        return self.uri

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def parent(self) -> Location:
        return Location(posixpath.dirname(self.uri))

    @property
    def _protocol(self) -> str:
        return self.uri.partition("://")[0] if "://" in self.uri else "file"

    @property
    def filesystem(self) -> fsspec.AbstractFileSystem:
        try:
            return open_filesystem(self._protocol)
        except (ImportError, ValueError) as error:
            raise TrackmineError(f"{self}: {error}") from error

    @property
    def path(self) -> str:
        """The location as its filesystem spells it."""
        return self.filesystem._strip_protocol(self.uri)

    @property
    def is_local(self) -> bool:
        return self._protocol in LocalFileSystem.protocol

    def exists(self) -> bool:
        return self.filesystem.exists(self.path)

    def names(self) -> list[str]:
        """List what a folder holds, sorted. A missing folder holds nothing."""
        try:
            if self.is_local:  # fsspec takes fifty times as long, which shows in a folder of thousands of edits
                return sorted(os.listdir(self.path))  # noqa: PTH208
            listed = {path.rstrip("/") for path in self.filesystem.ls(self.path, detail=False)}
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(map(posixpath.basename, listed - {self.path}))  # a bucket may list the folder's own marker

    def open(self) -> IO[bytes]:
        return self.filesystem.open(self.path, "rb")

    def read_bytes(self) -> bytes:
        return self.filesystem.cat_file(self.path)

    def download(self, path: Path) -> None:
        self.filesystem.get_file(self.path, str(path))

    def write_bytes(self, content: bytes, staging: Location | None = None) -> None:
        with self.staged(staging) as path:
            path.write_bytes(content)

    def remove(self) -> None:
        """Delete a file, if it is there."""
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path)

    @contextmanager
    def staged(self, staging: Location | None = None) -> Iterator[Path]:
        """Give a local path to write, which becomes this file, whole, if the block ends without an error.

        On a local disk it lies in `staging` (by default beside this file), which must be on the same volume.
        """
        if not self.is_local:
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch, self.name)
                self.filesystem.put_file(str(Path(scratch, self.name)), self.path)
            return
        target = Path(self.path)
        draft = Path((staging or self.parent).path, f".{uuid.uuid4().hex}{STAGING_SUFFIX}")
        for folder in (target.parent, draft.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
