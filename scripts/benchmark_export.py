"""The cost of an export after one correction, on many files. docs/benchmarks/commands.md describes it.

python scripts/benchmark_export.py FOLDER --files 300
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))

import trackmine
from tests.export.stand_in import StandIn
from tests.recordings import write_video
from tests.runs import Thing, _draw, write_rows
from trackmine.api.mine import register
from trackmine.store.edits import SetBox
from trackmine.store.saving import record

FPS, SECONDS, NAMED_TRACKS = 30, 120, 20
# Three objects are in sight at any time, each for four seconds. Mining has found one in three.
THINGS = [
    Thing(f"{start}-{lane}", kind=2, frames=range(start, start + 4 * FPS), box=(10, 50 * lane + 10, 40, 50 * lane + 50))
    for start in range(0, SECONDS * FPS, 4 * FPS)
    for lane in range(3)
]


def build(folder, files):
    """Register videos that differ only in their title, each with its own mined tracks."""
    shown = (np.array(_draw(THINGS[3 * (frame // (4 * FPS)) :][:3], frame)) for frame in range(SECONDS * FPS))
    video = write_video(folder / "clip.mkv", shown, FPS, "libx264rgb", "rgb24", options={"crf": "0", "g": "60"})
    run = register([titled(video, f"clip{number:03}") for number in range(files)], folder / "run", workers=1).run
    for sequence in run.manifest.sequences:
        name = sequence.name
        mined = [(f"{name}-{thing.id}", thing) for thing in THINGS[::3]]
        tables = {
            "tracks": [
                {"track_id": key, "score": 0.9, "first_frame": thing.frames[0], "last_frame": thing.frames[-1]}
                | {"frame_count": len(thing.frames), "representative_frame": thing.middle}
                for key, thing in mined
            ],
            "observations": [
                {"track_id": key, "frame": frame, "measured": True}
                | dict(zip(("x1", "y1", "x2", "y2"), thing.box_at(frame), strict=True))
                for key, thing in mined
                for frame in thing.frames
            ],
        }
        for table, rows in tables.items():
            write_rows(run, table, sequence.fingerprint, [row | {"sequence": name} for row in rows])
    return run


def titled(video, title):
    """Copy a video under a title, which gives it a fingerprint, and so track ids, of its own."""
    with av.open(video) as source, av.open(path := video.with_stem(title), "w") as copy:
        copy.metadata["title"], stream = title, copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda each: each.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new folder for the video, the run and the export.")
    parser.add_argument("--files", type=int, default=300, help="Each lasts two minutes.")
    arguments = parser.parse_args()
    run = build(arguments.folder, arguments.files)
    stand_in = StandIn(arguments.folder).install(pytest.MonkeyPatch())
    named = [f"clip000-{thing.id}" for thing in THINGS[::3]][:NAMED_TRACKS]
    trackmine.name(run, "bin", tracks=named)
    print("| export | CPU seconds | trainings | frames detected | files linked | images | GB |\n" + "|---" * 7 + "|")
    for what in ("the first", "after one correction"):
        stand_in.frames, stand_in.linked[:], stand_in.trainings[:], started = 0, [], [], time.process_time()
        images = sum(trackmine.export(run, arguments.folder / "dataset").frames.values())
        seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        counts = len(stand_in.trainings), stand_in.frames, len(stand_in.linked), images
        print(f"| {what} | {seconds:.1f} | {' | '.join(f'{count:,}' for count in counts)} | {peak:.1f} |", flush=True)
        record(run, [SetBox(named[0], 15, (42, 12, 70, 50))])


if __name__ == "__main__":
    main()
