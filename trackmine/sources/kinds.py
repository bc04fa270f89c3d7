"""Opens a sequence as the source of its kind."""

from collections.abc import Callable

from trackmine.schemas.recordings import Sequence
from trackmine.sources.images import open_folder, open_image
from trackmine.sources.kitti import open_kitti
from trackmine.sources.source import Source
from trackmine.sources.video import Video

_OPENERS: dict[str, Callable[[Sequence], Source]] = {
    "image": open_image,
    "images": open_folder,
    "kitti-raw": open_kitti,
    "kitti-tracking": open_kitti,
    "video": Video,
}


def open_source(sequence: Sequence) -> Source:
    return _OPENERS[sequence.kind](sequence)
