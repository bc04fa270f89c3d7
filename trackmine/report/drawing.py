"""A detector's boxes, drawn on a picture."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trackmine.geometry.boxes import Boxes
from trackmine.report.catalogue import hue

_TAG_HEIGHT = 14


def draw_boxes(pixels: np.ndarray, boxes: Boxes, labels: np.ndarray, scores: np.ndarray) -> Image.Image:
    """Each class has the colour that it has in the gallery. The surest box is on top."""
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    for index in np.argsort(scores):
        left, top, right, bottom = boxes[index].tolist()
        colour = f"hsl({hue(str(labels[index]), None)}, 85%, 66%)"
        text, tag = f"{labels[index]} {scores[index]:.2f}", max(top - _TAG_HEIGHT, 0)
        pen.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=2)
        pen.rectangle((left, tag, left + _font().getlength(text) + 5, tag + _TAG_HEIGHT), colour)
        pen.text((left + 3, tag), text, "black", _font())
    return picture


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 11)
