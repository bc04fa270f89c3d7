"""What makes a file unusable, and the limits past which it is refused."""

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.schemas.recordings import Problem

MAX_PIXELS = 80_000_000  # over twice 8K video, and a 64-megapixel photograph
MAX_SIDE = 16_384
MAX_VIDEO_SECONDS = 7 * 24 * 3600


class Unusable(TrackmineError):
    """A file that stands in the way of one recording or frame, and of no other."""

    def __init__(self, where: Location, cause: str) -> None:
        super().__init__(where, cause)
        self.problem = Problem(uri=where.uri, cause=cause)

    def __str__(self) -> str:
        return f"{self.problem.uri}: {self.problem.cause}"


def check_size(file: Location, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise too_large(file, f"{width}×{height} pixels")


def too_large(file: Location, size: str) -> Unusable:
    limit = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} a side"
    return Unusable(file, f"a frame of {size} is past the limit of {limit}; scale it down")


def changed(where: Location) -> Unusable:
    return Unusable(where, "has moved or changed since it was given to trackmine; run `trackmine mine` on it again")
