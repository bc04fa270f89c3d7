"""The labelled images of a job. Boxes are x1, y1, x2, y2, in shares of the image's width and height."""

import base64
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from trackmine.geometry.boxes import Boxes

GRID = 128  # cells along each side of a background mask

Role = Literal["taught", "held_out", "rejected", "spared"]


class Mark(NamedTuple):
    """A box that is taught as its label, is kept out for the test, is not its label, or is just never background."""

    role: Role
    box: tuple[float, ...]
    label: str = ""
    track: str = ""


@dataclass(frozen=True)
class Example:
    image: str
    """The file's name in the bundle, which follows its content and size."""
    origin: str
    """Where it is from, in words."""
    marks: tuple[Mark, ...]
    background: str = ""
    """From `pack_mask`: where there is known to be no object but those marked."""
    complete: tuple[str, ...] = ()
    """The classes of which every object is marked."""
    from_run: bool = True
    mirrored: bool = False
    unlike: dict[str, str] = field(default_factory=dict)
    """For new classes, from `pack_mask`: where the image looks nothing like one."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Example":
        marks = tuple(Mark(role, tuple(box), *rest) for role, box, *rest in fields["marks"])
        return replace(cls(**fields), marks=marks, complete=tuple(fields["complete"]))

    def boxes(self, *roles: Role) -> Boxes:
        return np.array([mark.box for mark in self.marks if mark.role in roles], np.float32).reshape(-1, 4)

    def teaching(self, classes: Collection[str]) -> "Example":
        """With the taught boxes of all other classes only spared."""
        marks = (
            mark._replace(role="spared") if mark.role == "taught" and mark.label not in classes else mark
            for mark in self.marks
        )
        return replace(self, marks=tuple(marks))

    def labels(self, *roles: Role) -> list[str]:
        return [mark.label for mark in self.marks if mark.role in roles]

    @cached_property
    def background_mask(self) -> np.ndarray:
        return self.unpack(self.background)

    def unpack(self, mask: str) -> np.ndarray:
        if not mask:
            return np.zeros((GRID, GRID), bool)
        bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(mask)), np.uint8))
        return bits.reshape(GRID, GRID)[:, :: -1 if self.mirrored else 1] > 0

    def mirror(self) -> "Example":
        marks = tuple(
            mark._replace(box=(1 - mark.box[2], mark.box[1], 1 - mark.box[0], mark.box[3])) for mark in self.marks
        )
        return replace(self, marks=marks, mirrored=not self.mirrored)


def pack_mask(mask: np.ndarray) -> str:
    """From booleans of shape (GRID, GRID)."""
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()
