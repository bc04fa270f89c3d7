"""Reads the exported frames again from their recordings, and writes them as images."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

import numpy as np
from PIL import Image

from trackmine.errors import TrackmineError
from trackmine.export.dataset import ExportedImage
from trackmine.files import Location
from trackmine.schemas.recordings import Sequence
from trackmine.sources.changes import is_at_its_path
from trackmine.sources.read import fetch_frames
from trackmine.store.run import Run

_ENCODINGS = {"jpg": ("JPEG", {"quality": 95}), "png": ("PNG", {"compress_level": 1})}
_WRITERS = 4  # they encode and wait on storage while the next frame is decoded


def missing_sequences(run: Run) -> list[Sequence]:
    """List the recordings that the run knows to be gone, and that have not come back."""
    return [each for each in run.manifest.sequences if each.missing and not is_at_its_path(each)]


def check_recordings(recordings: dict[str, Sequence], images: list[ExportedImage]) -> None:
    """Fail before anything is written if a recording has moved or changed."""
    for name, locator in {image.sequence: image.locator for image in reversed(images)}.items():
        with _explained():
            list(fetch_frames(recordings[name], [locator]))


def write_images(
    recordings: dict[str, Sequence], images: list[ExportedImage], place: Callable[[ExportedImage], Location]
) -> Iterator[None]:
    """Write each image at full size, and yield once for each."""
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(_WRITERS) as pool, _explained():
        for name, group in groupby(sorted(images, key=lambda p: (p.sequence, p.frame)), lambda p: p.sequence):
            own = list(group)
            for image, frame in zip(own, fetch_frames(recordings[name], [p.locator for p in own]), strict=True):
                pending.append(pool.submit(_save, frame.read((image.width, image.height)), place(image)))
                if len(pending) > _WRITERS:
                    pending.popleft().result()
                yield
        for write in pending:
            write.result()


def _save(pixels: np.ndarray, location: Location) -> None:
    encoding, options = _ENCODINGS[location.name.rpartition(".")[2]]
    with location.staged() as path:
        Image.fromarray(pixels).save(path, encoding, **options)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TrackmineError as error:
        raise TrackmineError(
            f"{error}. An export reads its images from there; --no-images writes the labels alone"
        ) from None
