"""Turns one sequence's shard results into its file of each table.

The results are read twice, one at a time: first to stitch and label, then to write.
"""

from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from trackmine.mining.rows import TrackRows, box_columns
from trackmine.mining.stitching import Stitcher
from trackmine.mining.timeline import Timeline
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Keyframe, Plan
from trackmine.schemas.tables import MINED_TABLES
from trackmine.store.work import Work


def publish(plan: Plan, key: str, work: Work, settings: MiningSettings) -> None:
    sequence = plan.sequence
    done = [span for span in plan.spans if work.is_done(span.digest)]
    mined = {span.digest for span in done}
    work.unpublish(sequence)
    with ExitStack() as stack:  # which finishes the files in the opposite order
        files = {
            name: stack.enter_context(work.run.table_writer(name, sequence.fingerprint))
            for name in reversed(MINED_TABLES)
        }

        def write(table: str, rows: list[dict[str, Any]]) -> None:
            if rows:
                files[table].write_table(
                    pa.Table.from_pylist([row | {"sequence": sequence.name} for row in rows], MINED_TABLES[table])
                )

        timeline, stitcher = Timeline(), Stitcher(sequence.fingerprint, settings)
        for span in plan.spans:
            if span.digest not in mined:
                timeline.skip(span.expected_frames)
                stitcher.skip()
                continue
            result = work.result(span.digest)
            write("frames", timeline.add(result))
            stitcher.add(result, timeline.poses)
        frames = timeline.frames()
        track_rows = TrackRows(frames, settings)
        for span, chains in zip(done, stitcher.chains, strict=True):
            result = work.result(span.digest)
            write(
                "keyframes",
                [_keyframe_row(keyframe, track_rows.number(keyframe.time)) for keyframe in result.keyframes],
            )
            for table, rows in track_rows.of_shard(result.pieces, chains).items():
                write(table, rows)
        whole = len(done) == len(plan.spans) and not any(report.problems for report in work.reports("done", mined))
        share = sum(span.expected_frames for span in done) / sum(span.expected_frames for span in plan.spans)
        facts = {"frame_count": len(frames), "duration": sequence.duration * share, "complete": whole}
        stereo = bool(sequence.calibration and sequence.calibration.baseline)
        write(
            "sequences",
            [
                sequence.model_dump(include={"uri", "kind", "fingerprint", "camera", "start_time"})
                | facts
                | {"stereo": stereo}
            ],
        )
    work.mark_published(sequence, key)


def _keyframe_row(keyframe: Keyframe, number: int) -> dict[str, Any]:
    detections = [
        {"label": label, "score": score} | box_columns(box)
        for label, score, box in zip(keyframe.labels, keyframe.scores.tolist(), keyframe.boxes, strict=True)
    ]
    return keyframe.model_dump(include={"proposals", "ground", "overhead", "thumbnail"}) | {
        "frame": number,
        "detections": detections,
    }
