"""One page that shows a model before and after training."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image, ImageDraw

from trackmine.report.drawing import draw_boxes
from trackmine.training.held_out import Answers, ClassResult
from trackmine.training.runtime.examples import Example
from trackmine.training.runtime.validation import SURE, Prediction

_FRAMES = 24
_SIZE = (960, 600)


def render_gallery(
    title: str, results: Sequence[ClassResult], examples: Sequence[Example], answers: Answers, images: Path
) -> bytes:
    """The frames in which the answer changed most come first, with a new class's held-out tracks before all."""
    new = {result.name for result in results if result.new}

    def interest(example: Example) -> tuple[bool, int]:
        before, after = (Counter(label for label, _, _ in found) for found in answers[example.image])
        return bool(new & set(example.labels("held_out"))), ((after - before) + (before - after)).total()

    shown = sorted((example for example in examples if example.image in answers), key=interest, reverse=True)[:_FRAMES]
    frames = [(each.origin, [_picture(images, each, found) for found in answers[each.image]]) for each in shown]
    template = Environment(loader=PackageLoader("trackmine.training", ""), autoescape=True).get_template("gallery.html")
    return template.render(title=title, results=results, frames=frames, tested=len(answers), sure=SURE).encode()


def _picture(images: Path, example: Example, found: Sequence[Prediction]) -> str:
    with Image.open(images / example.image) as picture:
        picture.thumbnail(_SIZE)
        extent, pen = np.tile(picture.size, 2), ImageDraw.Draw(picture)
        for box in example.boxes("held_out") * extent + (-4, -4, 4, 4):
            pen.rectangle(box.tolist(), outline="white", width=2)
        labels, scores, boxes = (np.array([row[column] for row in found]) for column in range(3))
        drawn = draw_boxes(np.asarray(picture), boxes.reshape(-1, 4) * extent, labels, scores)
    drawn.save(buffer := io.BytesIO(), "JPEG", quality=82)
    return base64.b64encode(buffer.getvalue()).decode()
