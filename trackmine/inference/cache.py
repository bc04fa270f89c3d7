"""The folder in which a machine keeps the models that it has converted, or fetched from a bucket."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from trackmine.errors import TrackmineError

_UNWRITABLE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR, errno.EEXIST}


def cache_folder() -> Path:
    return Path(os.environ.get("TRACKMINE_CACHE") or platformdirs.user_cache_path("trackmine")).expanduser()


@contextmanager
def writing_to(cache: Path, variable: str = "TRACKMINE_CACHE") -> Iterator[None]:
    """Make a cache's folder, and name it as the cause if it is read-only or full. `variable` moves it."""
    made = False
    try:
        cache.mkdir(parents=True, exist_ok=True)
        made = True
        yield
    except OSError as error:
        if made and error.errno not in _UNWRITABLE:
            raise
        raise TrackmineError(
            f"cannot write to the model cache {cache} ({error.strerror}); "
            f"set {variable} to a folder that is writable and has room"
        ) from None
