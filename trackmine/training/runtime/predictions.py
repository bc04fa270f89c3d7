"""What a model finds in an image, as a job hands it back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

SURE = 0.5  # the score from which a box counts as found

Prediction = tuple[str, float, list[float]]
"""A class, a score, and a box in shares of the image."""


def predictions(boxes: "Tensor", scores: "Tensor", labels: Sequence[str], min_score: float = SURE) -> list[Prediction]:
    rows = zip(labels, scores.tolist(), boxes.clamp(0, 1).tolist(), strict=True)
    return [row for row in rows if row[1] >= min_score]
