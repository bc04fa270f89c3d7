"""Turns one sequence's shard results into its file of each table.

The results are read twice, one at a time: first to stitch and label, then to write.
"""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

import pyarrow as pa

from trackmine.mining.rows import TrackRows, box_columns
from trackmine.mining.stitching import Stitcher
from trackmine.mining.timeline import Timeline
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Keyframe
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.work import Edition, Work


class _Overtaken(Exception):
    """More was mined, or the recording was replaced, while it was being stitched."""


def publish(fingerprint: str, work: Work, settings: MiningSettings) -> None:
    """It takes no lock, though the job of a launcher that was killed may be at the same sequence.

    Two jobs that start from one edition write the same rows. A job that is overtaken throws its drafts away or, if it
    learns of that only after they have appeared, writes the newer edition over them.
    """
    sequence = work.assigned_plan(fingerprint).sequence
    while edition := work.edition(sequence):
        with suppress(_Overtaken):
            _replace_files(edition, work, settings)
            work.mark_published(sequence, edition.key)
            if work.edition(sequence) == edition:
                return
    work.unpublish(sequence, reversed(MINED_TABLES))


def _replace_files(edition: Edition, work: Work, settings: MiningSettings) -> None:
    sequence = edition.plan.sequence
    with ExitStack() as stack:  # which finishes the files in the opposite order
        files = {
            name: stack.enter_context(work.run.table_writer(name, sequence.fingerprint))
            for name in reversed(MINED_TABLES)
        }
        for table, rows in _rows(edition, work, settings):
            if rows:
                named = [row | {"sequence": sequence.name} for row in rows]
                files[table].write_table(pa.Table.from_pylist(named, MINED_TABLES[table]))
        if work.edition(sequence) != edition:
            raise _Overtaken
        work.unpublish(sequence)


def _rows(edition: Edition, work: Work, settings: MiningSettings) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    sequence, spans = edition.plan.sequence, edition.plan.spans
    done = [span for span in spans if span.digest in edition.done]
    timeline, stitcher = Timeline(), Stitcher(sequence.fingerprint, settings)
    for span in spans:
        if span.digest not in edition.done:
            timeline.skip(span.expected_frames)
            stitcher.skip()
            continue
        result = work.result(span.digest)
        yield "frames", timeline.add(result)
        stitcher.add(result, timeline.poses)
    frames = timeline.frames()
    track_rows = TrackRows(frames, settings)
    for span, tracks in zip(done, stitcher.tracks, strict=True):
        result = work.result(span.digest)
        yield "keyframes", [_keyframe_row(keyframe, track_rows.number(keyframe.time)) for keyframe in result.keyframes]
        yield from track_rows.of_shard(result.tracklets, tracks).items()
    share = sum(span.expected_frames for span in done) / sum(span.expected_frames for span in spans)
    facts = {
        "frame_count": len(frames),
        "duration": sequence.duration * share,
        "complete": len(done) == len(spans) and not any(each.problems for each in work.reports("done", edition.done)),
        "stereo": bool(sequence.calibration and sequence.calibration.baseline),
    }
    yield "sequences", [sequence.model_dump(include={"uri", "kind", "fingerprint", "camera", "start_time"}) | facts]


def _keyframe_row(keyframe: Keyframe, number: int) -> dict[str, Any]:
    detections = [
        {"label": label, "score": score} | box_columns(box)
        for label, score, box in zip(keyframe.labels, keyframe.scores.tolist(), keyframe.boxes, strict=True)
    ]
    return keyframe.model_dump(include={"proposals", "ground", "overhead", "thumbnail"}) | {
        "frame": number,
        "detections": detections,
    }
