"""The size at which a detector sees a frame."""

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
