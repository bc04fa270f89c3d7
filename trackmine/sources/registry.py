"""Opens a sequence as the source of its kind."""

from collections.abc import Callable

from trackmine.schemas.recordings import Sequence
from trackmine.sources.images.folders import open_folder, open_image
from trackmine.sources.kitti.drives import open_kitti
from trackmine.sources.robotcar.traversals import open_robotcar
from trackmine.sources.source import Source
from trackmine.sources.stereo_rig.side_by_side import Rig
from trackmine.sources.video.reader import Video

_OPENERS: dict[str, Callable[[Sequence], Source]] = {
    "image": open_image,
    "images": open_folder,
    "kitti-raw": open_kitti,
    "kitti-tracking": open_kitti,
    "robotcar": open_robotcar,
    "video": Video,
}


def open_source(sequence: Sequence) -> Source:
    if sequence.partner:
        left = sequence.model_copy(update={"partner": None, "fingerprint": sequence.layout["left_fingerprint"]})
        return Rig(sequence, open_source(left), open_source(sequence.partner))
    return _OPENERS[sequence.kind](sequence)
