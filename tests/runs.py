"""Small synthetic runs: coloured boxes on a grey road, with every table filled in and the frames on disk."""

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo
from pycocotools import mask as coco_mask

from trackmine import __version__
from trackmine.files import Location
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.schemas.tables import MINED_TABLES, TABLES
from trackmine.sources.discover import find_sequences
from trackmine.store.run import Run

WIDTH, HEIGHT, FPS = 320, 180, 10
COLOURS = [(220, 40, 40), (40, 180, 60), (40, 80, 220), (230, 200, 30), (200, 60, 200), (30, 200, 210)]
EDGES = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True)
class Thing:
    """A track. Those of one `kind` share a colour and have close embeddings."""

    id: str
    label: str | None = None
    kind: int = 0
    cluster: int | None = None
    score: float = 0.9
    frames: range = range(10)
    box: tuple = (20, 20, 50, 60)
    speed: float = 2.0
    sequence: str = "street"

    def box_at(self, frame):
        shift = self.speed * (frame - self.frames[0])
        return (self.box[0] + shift, self.box[1], self.box[2] + shift, self.box[3])

    @property
    def middle(self):
        return self.frames[len(self.frames) // 2]


def street(sequence="street", prefix=""):
    """Two cars, a person, clusters 0 (`a0` to `a5`) and 1 (`b0` to `b3`), and the outliers `odd0` and `odd1`."""
    plans = [
        ("car0", "car", 0, None, 0.95, range(60), (10, 130, 70, 170)),
        ("car1", "car", 0, None, 0.3, range(20, 30), (200, 130, 260, 170)),
        ("person0", "person", 1, None, 0.8, range(10, 50), (150, 90, 165, 125)),
        *((f"a{i}", None, 2, 0, 0.9 - i / 20, range(10 * i, 10 * i + 10), (40 * i, 10, 40 * i + 24, 40))
          for i in range(6)),
        *((f"b{i}", None, 3, 1, 0.7, range(15 * i, 15 * i + 12), (60 * i, 50, 60 * i + 14, 85)) for i in range(4)),
        ("odd0", None, 4, -1, 0.85, range(5, 15), (270, 50, 295, 80)),
        ("odd1", None, 5, -1, 0.6, range(40, 50), (10, 95, 40, 120)),
    ]  # fmt: skip
    return [Thing(prefix + name, *rest, sequence=sequence) for name, *rest in plans]


def build_run(folder, things=None, salt="", footage=None):
    """A run at `folder / "run"`, of image folders under `folder / "frames"`.

    `salt` changes the files' content, and `footage` is what they show, if not the things that were mined.
    """
    things = street() if things is None else things
    run = Run(Location.of(folder / "run")).save_manifest(Manifest(package_version=__version__))
    sequences = []
    for index, name in enumerate(dict.fromkeys(thing.sequence for thing in things)):
        own = [thing for thing in things if thing.sequence == name]
        sequence, tables = _mine(folder / "frames" / str(index), name, own, salt, footage or own)
        sequences.append(sequence)
        for table in MINED_TABLES:
            write_rows(run, table, f"sequence-{index}", tables[table])
    if clustered := [thing for thing in things if thing.cluster is not None]:
        outliers = [thing for thing in clustered if thing.cluster < 0]
        rows = [
            {
                "track_id": thing.id,
                "cluster": thing.cluster,
                "nearest_cluster": max(thing.cluster, 0),
                "outlier_score": 2.0 if thing in outliers else 1 - thing.score,
                "rare_rank": outliers.index(thing) + 1 if thing in outliers else None,
            }
            for thing in clustered
        ]
        write_rows(run, "clusters", "clusters", rows)
    return run.save_manifest(Manifest(package_version=__version__, sequences=sequences))


def write_rows(run, table, stem, rows):
    with run.table_writer(table, stem) as writer:
        writer.write_table(pa.Table.from_pylist(rows, TABLES[table]))


def _mine(folder, name, things, salt, footage):
    folder.mkdir(parents=True, exist_ok=True)
    count = max(thing.frames[-1] for thing in things) + 1
    pictures = [_draw(footage, frame) for frame in range(count)]
    note = PngInfo()
    note.add_text("Title", name + salt)
    for frame, picture in enumerate(pictures):
        picture.save(folder / f"{frame:06}.png", compress_level=1, pnginfo=note)
    [found], _ = find_sequences([str(folder)], SourceSettings(fps=FPS))
    sequence = found.model_copy(update={"name": name})
    shared = sequence.model_dump(include={"uri", "kind", "fingerprint", "camera", "duration"})
    tables = {
        "sequences": [{**shared, "frame_count": count, "stereo": False, "complete": True}],
        "frames": [
            {"frame": frame, "width": WIDTH, "height": HEIGHT, "time": frame / FPS, "locator": f"{frame:06}.png"}
            for frame in range(count)
        ],
        "keyframes": [
            {"frame": frame, "detections": [], "proposals": 100, "thumbnail": _jpeg(pictures[frame])}
            for frame in sorted({thing.middle for thing in things})
        ],
        "observations": [_observation(thing, frame) for thing in things for frame in thing.frames],
        "crops": [
            {
                **_observation(thing, thing.middle),
                "crop": _jpeg(pictures[thing.middle].crop(thing.box_at(thing.middle))),
            }
            for thing in things
        ],
        "embeddings": [{"track_id": thing.id, "embedding": _embedding(thing)} for thing in things],
    }
    tables["tracks"] = [
        {
            **crop,
            "label": thing.label,
            "score": thing.score,
            "first_frame": thing.frames[0],
            "last_frame": thing.frames[-1],
            "frame_count": len(thing.frames),
            "representative_frame": thing.middle,
        }
        for thing, crop in zip(things, tables["crops"], strict=True)
    ]
    return sequence, {table: [{**row, "sequence": name} for row in rows] for table, rows in tables.items()}


def _draw(things, frame):
    picture = Image.new("RGB", (WIDTH, HEIGHT), (110, 110, 110))
    for thing in things:
        if frame in thing.frames:
            x1, y1, x2, y2 = thing.box_at(frame)
            ImageDraw.Draw(picture).rectangle((x1, y1, x2 - 1, y2 - 1), COLOURS[thing.kind % len(COLOURS)])
    return picture


def _observation(thing, frame):
    box = thing.box_at(frame)
    row = {
        "track_id": thing.id,
        "frame": frame,
        **dict(zip(EDGES, box, strict=True)),
        "measured": frame == thing.middle,
    }
    if row["measured"]:
        [mask] = coco_mask.frPyObjects(np.array([[*box[:2], box[2] - box[0], box[3] - box[1]]], float), HEIGHT, WIDTH)
        row["mask"] = {"size": mask["size"], "counts": mask["counts"].decode()}
    return row


def _embedding(thing):
    noise = np.random.default_rng(list(thing.id.encode())).normal(0, 0.03, 16)
    vector = np.eye(16)[thing.kind % 16] + noise
    return (vector / np.linalg.norm(vector)).tolist()


def _jpeg(picture):
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
