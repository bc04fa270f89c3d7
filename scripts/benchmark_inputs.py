"""Measures the CPU time of planning many image sequences, and of reading one span of a long one.

    python scripts/benchmark_inputs.py

The peer is `os.walk` with a `stat` of every file, which is the least that any tool must do to notice a changed frame.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_span
from trackmine.sources.spans import plan_spans

SPAN_SECONDS, OVERLAP_SECONDS = 6.0, 0.5


def write_sequence(folder: Path, frames: int, seed: int) -> None:
    """Small pictures, since planning reads only a few of them."""
    random = np.random.default_rng(seed)
    pictures = [cv2.imencode(".jpg", random.integers(0, 256, (32, 32, 3), np.uint8))[1].tobytes() for _ in range(7)]
    folder.mkdir(parents=True)
    for index in range(frames):
        (folder / f"frame_{index}.jpg").write_bytes(pictures[index % len(pictures)])


def stat_everything(root: Path) -> int:
    return sum(os.stat(f"{folder}/{name}").st_size for folder, _, names in os.walk(root) for name in names)  # noqa: PTH116


@contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.process_time()
    yield
    print(f"{time.process_time() - began:7.2f} s  {what}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sequences", type=int, default=1000)
    parser.add_argument("--frames", type=int, default=560, help="of each sequence")
    parser.add_argument("--long", type=int, default=35_000, help="frames of the long sequence")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        many, long = Path(scratch, "many"), Path(scratch, "long")
        for index in range(arguments.sequences):
            write_sequence(many / f"drive_{index}", arguments.frames, index)
        write_sequence(long, arguments.long, 0)

        with timed(f"stat {arguments.sequences * arguments.frames:,} frames"):
            stat_everything(many)
        with timed("find, fingerprint and plan them"):
            sequences, _ = find_sequences([str(many)], SourceSettings())
            spans = [span for sequence in sequences for span in plan_spans(sequence, SPAN_SECONDS, OVERLAP_SECONDS)]
        frames = sum(span.expected_frames for span in spans)
        print(f"           {len(sequences):,} sequences, {len(spans):,} spans, {frames:,} frames")

        (sequence,), _ = find_sequences([str(long)], SourceSettings())
        span = plan_spans(sequence, SPAN_SECONDS, OVERLAP_SECONDS)[-1]
        with timed(f"stat {arguments.long:,} frames"):
            stat_everything(long)
        with timed("read one span of them"):
            list(read_span(sequence, span))


if __name__ == "__main__":
    main()
