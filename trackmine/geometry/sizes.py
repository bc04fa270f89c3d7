"""The size at which a detector sees a frame."""

from dataclasses import dataclass

DETECTOR_SIDES = (576, 1333)  # the most that the short and the long side may be: 768×576, or 1333×402 for KITTI
MAX_ENLARGEMENT = 2.0  # a small image gains nothing past this
_STEP = 6  # frames of nearly one shape, such as those of KITTI's days, share a size and so a compiled network
_MIN_SIDE = 32


def detector_size(width: int, height: int, sides: tuple[int, int], enlarge: float = 1.0) -> tuple[int, int]:
    """The largest width and height of this shape within `sides`, times `enlarge`."""
    short, long = sides
    scale = min(MAX_ENLARGEMENT, short / min(width, height), long / max(width, height))

    def fitted(side: int) -> int:
        exact = round(side * scale)
        return max(_MIN_SIDE, round(enlarge * (exact if exact in sides else _STEP * round(exact / _STEP))))

    return fitted(width), fitted(height)


@dataclass(frozen=True)
class InputSize:
    """How frames are resized for a detector: to fit within `sides`, or else to an area of `pixels`."""

    sides: tuple[int, int] = DETECTOR_SIDES
    pixels: int | None = None

    def __call__(self, width: int, height: int) -> tuple[int, int]:
        if self.pixels is None:
            return detector_size(width, height, self.sides)
        scale = min(MAX_ENLARGEMENT, (self.pixels / (width * height)) ** 0.5)
        return max(_MIN_SIDE, round(width * scale)), max(_MIN_SIDE, round(height * scale))
