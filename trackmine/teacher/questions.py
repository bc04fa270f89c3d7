"""What the teacher would like the user to look at: the boxes and the named tracks that it doubts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trackmine.detectors.teacher.probe import THRESHOLD
from trackmine.geometry.boxes import iou, sizes
from trackmine.jobs.examples import Example
from trackmine.schemas.tables import BOX_COLUMNS
from trackmine.store.run import Run

QUESTIONS = 20
_MAX_DOUBT = 0.35  # how far from the threshold a probability may be
_SAME_PLACE_IOU = 0.7
_QUESTIONS_SCHEMA = pa.schema(
    [("sequence", pa.string()), ("frame", pa.int32()), ("label", pa.string())]
    + [(name, pa.float32()) for name in (*BOX_COLUMNS, "probability")]
)
_SUSPECTS_SCHEMA = pa.schema([("track_id", pa.string()), ("label", pa.string()), ("probability", pa.float32())])


def save_questions(
    run: Run,
    examples: Sequence[Example],
    places: Mapping[str, tuple[str, int, tuple[float, ...]]],
    suspects: Mapping[str, tuple[str, float]],
) -> None:
    """Store them for `review`. `places` has each image's recording, frame and window."""
    sequences, asked = {each.fingerprint: each.name for each in run.manifest.sequences}, list[tuple]()
    doubts = [
        (abs(each.probability - THRESHOLD), example.image, each)
        for example in examples
        for each in example.annotations
        if each.probability is not None and places[example.image][0] in sequences
    ]
    for doubt, image, each in sorted(doubts):
        fingerprint, frame, window = places[image]
        box = np.multiply(each.box, np.tile(sizes(np.array(window)), 2)) + window[:2] * 2
        # A fixed camera shows one puzzle on every frame.
        is_new = not any(
            row[0] == sequences[fingerprint] and iou(box, np.array(row[3:7])) > _SAME_PLACE_IOU for row in asked
        )
        if len(asked) < QUESTIONS and doubt <= _MAX_DOUBT and is_new:
            asked.append((sequences[fingerprint], frame, each.label, *box.tolist(), each.probability))
    doubted = [(track, *own) for track, own in suspects.items()]
    for name, schema, rows in (("questions", _QUESTIONS_SCHEMA, asked), ("suspects", _SUSPECTS_SCHEMA, doubted)):
        table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
        with suppress(OSError), (run.work / f"{name}.parquet").staged() as path:  # the run may be read-only
            pq.write_table(table, path)
