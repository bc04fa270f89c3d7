"""Looking through a run's footage for classes of which it has no track, until there are enough boxes to start from."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
from PIL import Image

from trackmine.files import Location
from trackmine.progress import Progress
from trackmine.report.drawing import draw_boxes
from trackmine.schemas.settings.training import TrainingSettings
from trackmine.sources.read import fetch_frames
from trackmine.store.run import Run
from trackmine.teacher.guessing import Guesses, guess_by_name, guess_by_pictures
from trackmine.teacher.regions import RegionCache
from trackmine.training.parts import TAUGHT_SHARE
from trackmine.training.track_roles import GUESSES, spread_frames
from trackmine.training.training_set import Row

ENOUGH = 20  # boxes of a class
_ROUND = 24  # frames
_SHOWN, _TILE = 6, (480, 360)


@dataclass(frozen=True)
class Searched:
    boxes: pa.Table
    """See `track_roles.GUESSES`."""
    not_found: dict[str, str]
    """For each class that has none, why, and what to do."""


def search_footage(
    run: Run, classes: Mapping[str, Sequence[np.ndarray]], settings: TrainingSettings, progress: Progress
) -> Searched:
    """Guess each class's boxes from its pictures, or else from its name, in up to `max_frames` frames."""
    cache, usual = RegionCache(settings), math.ceil(TAUGHT_SHARE * settings.max_frames * len(classes) ** 0.5)
    with run.connect(findings=False) as connection:  # training would take the first ones anyway
        every = (row for count in (usual, settings.max_frames) for row in spread_frames(connection, count).to_pylist())
        waiting = list({(row["sequence"], row["frame"]): row for row in every}.values())
    frames, regions, guesses = list[Row](), [], dict[str, Guesses]()
    for start in range(0, len(waiting), _ROUND):
        for row, image in _read(run, waiting[start : start + _ROUND]):
            frames.append(row)
            regions.append(cache[cache.add(image)])
            progress("Looking for examples", len(frames), min(start + 2 * _ROUND, len(waiting)))
        guesses = {
            name: guess_by_pictures(pictures, regions, cache) if pictures else guess_by_name(name, regions, cache)
            for name, pictures in classes.items()
        }
        # Doubted boxes that are many are a common thing of another kind, and more frames would only add to them.
        if all(len(own.boxes) >= ENOUGH and (not own.doubt or len(frames) >= usual) for own in guesses.values()):
            break
    rows = [
        (row["sequence"], row["frame"], name, *(box * ((row["width"], row["height"]) * 2)).round(1).tolist())
        for name, own in guesses.items()
        for image, box in own.boxes
        if not own.doubt and (row := frames[image])
    ]
    not_found = {
        name: f"No {name!r} was found in {len(frames)} frames: {own.doubt}. The best guesses are in "
        f"{_draw(run, frames, own, name, index)}. Try other words, or give a box with --boxes FILE.csv, whose columns "
        "are sequence,frame,label,x1,y1,x2,y2."
        for index, (name, own) in enumerate(guesses.items())
        if own.doubt
    }
    return Searched(
        pa.Table.from_pylist([dict(zip(GUESSES.names, row, strict=True)) for row in rows], GUESSES), not_found
    )


def _read(run: Run, frames: Sequence[Row]) -> Iterator[tuple[Row, np.ndarray]]:
    recordings = {each.name: each for each in run.manifest.sequences}
    for name, group in groupby(
        sorted(frames, key=lambda row: (row["sequence"], row["frame"])), lambda row: row["sequence"]
    ):
        rows = list(group)
        for row, frame in zip(rows, fetch_frames(recordings[name], [row["locator"] for row in rows]), strict=True):
            yield row, frame.read(frame.shown_size)


def _draw(run: Run, frames: Sequence[Row], guesses: Guesses, name: str, index: int) -> Location:
    sheet, (width, height) = Image.new("RGB", (3 * _TILE[0], 2 * _TILE[1])), _TILE
    for place, (image, box) in enumerate(guesses.boxes[:_SHOWN]):
        [(row, pixels)] = _read(run, [frames[image]])
        (picture := Image.fromarray(pixels)).thumbnail(_TILE)
        caption = np.array([f"{name}? {row['sequence']}, frame {row['frame']}"])
        drawn = draw_boxes(np.asarray(picture), box[None] * (picture.size * 2), caption, np.zeros(1))
        sheet.paste(drawn, (place % 3 * width, place // 3 * height))
    sheet.save(content := io.BytesIO(), "JPEG", quality=85)
    (file := run.work / f"guesses-{index}.jpg").write_bytes(content.getvalue())
    return file
