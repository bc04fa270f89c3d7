"""Time `review` and `name` on tables the size of the paper's, and on a tenth of that.

    python scripts/benchmark_gallery.py SCRATCH_FOLDER

The runs are generated (5 GB), and kept for the next time. Pictures have the bytes of real ones, but show noise.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import time
import urllib.request
from functools import partial
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
from PIL import Image

import trackmine
from trackmine.files import Location
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.recordings import Sequence
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.schemas.tables import TABLES
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence
from trackmine.store.run import Run

# 280 sequences give 560,000 frames, 360,080 tracks and 10.1 million observations.
SEQUENCES, FRAMES, TRACKS, LIFE = 280, 2000, 1286, 28
WIDTH, HEIGHT, KEYFRAME_EVERY, DIMENSIONS, CLUSTERS = 1240, 376, 5, 128, 400
CROP_BYTES, THUMBNAIL_BYTES = 3000, 30_000
EDITS = 3000


def make_video(path: Path) -> None:
    ramp = np.linspace(0, 255, WIDTH, dtype=np.uint8)[None, :, None].repeat(HEIGHT, 0).repeat(3, 2)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 10)
        stream.width, stream.height = WIDTH, HEIGHT
        for frame in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(ramp, frame, 1))))
        container.mux(stream.encode())


def pictures(rng: np.random.Generator, count: int, size: int) -> list[bytes]:
    """A small JPEG, padded with bytes that do not compress."""
    jpeg = io.BytesIO()
    Image.fromarray(rng.integers(0, 255, (24, 24, 3), np.uint8)).save(jpeg, "JPEG")
    return [jpeg.getvalue() + rng.bytes(size - jpeg.tell()) for _ in range(count)]


def write(run: Run, sequence: str, table: str, rows: int, /, **columns: object) -> None:
    def filled(field: pa.Field) -> pa.Array:
        value = (columns | {"sequence": sequence}).get(field.name)
        many = isinstance(value, list | np.ndarray | pa.Array)
        return pa.array(value).cast(field.type) if many else pa.repeat(pa.scalar(value, field.type), rows)

    with run.table_writer(table, sequence) as writer:
        writer.write_table(pa.table([filled(field) for field in TABLES[table]], schema=TABLES[table]))


def write_sequence(run: Run, name: str, locators: list[str], rng: np.random.Generator) -> None:
    ids = pa.array([rng.bytes(8).hex() for _ in range(TRACKS)])
    first = rng.integers(0, FRAMES - LIFE, TRACKS)
    middle = (first + LIFE // 2) // KEYFRAME_EVERY * KEYFRAME_EVERY
    kind = (rng.random(TRACKS) ** 3 * CLUSTERS).astype(int)
    known = rng.random(TRACKS) < 0.4
    labels = pa.array(rng.choice(["car", "person", "bicycle"], TRACKS), mask=~known)
    centres = np.random.default_rng(0).normal(size=(CLUSTERS, DIMENSIONS))
    track, age = np.divmod(np.arange(TRACKS * LIFE), LIFE)
    x, y = rng.uniform(0, WIDTH - 200, TRACKS)[track] + 4 * age, rng.uniform(0, HEIGHT - 60, TRACKS)[track]
    frame, keyframes = np.arange(FRAMES), np.arange(0, FRAMES, KEYFRAME_EVERY)
    put = partial(write, run, name)
    put("sequences", 1, kind="video", fingerprint=name, frame_count=FRAMES, duration=FRAMES / 10, complete=True)
    put("frames", FRAMES, frame=frame, width=WIDTH, height=HEIGHT, time=frame / 10, locator=locators)
    thumbnails = pictures(rng, len(keyframes), THUMBNAIL_BYTES)
    put("keyframes", len(keyframes), frame=keyframes, proposals=100, thumbnail=thumbnails)
    put("observations", len(x), track_id=ids.take(track), frame=first[track] + age, x1=x, y1=y, x2=x + 80, y2=y + 60)
    put("embeddings", TRACKS, track_id=ids, embedding=list(centres[kind] + rng.normal(0, 0.4, (TRACKS, DIMENSIONS))))
    life = {"first_frame": first, "last_frame": first + LIFE - 1, "frame_count": LIFE, "representative_frame": middle}
    scores, crops = rng.uniform(0.45, 1, TRACKS), pictures(rng, TRACKS, CROP_BYTES)
    put("tracks", TRACKS, track_id=ids, label=labels, score=scores, crop=crops, **life)
    odd = rng.random((~known).sum())
    rare = pa.array(rng.integers(1, 1000, len(odd)), mask=odd < 0.995)
    cluster = np.where(odd > 0.8, -1, kind[~known])
    put("clusters", len(odd), track_id=ids.filter(~known), cluster=cluster, outlier_score=odd, rare_rank=rare)


def make_edits(run: Run) -> None:
    """As days of reviewing would leave them: a file for each edit, and the snapshot that the last one brings."""
    *tracks, last = run.query(f"SELECT track_id FROM tracks ORDER BY 1 LIMIT {EDITS}")["track_id"].to_pylist()
    for index, track in enumerate(tracks):
        write(run, f"edit-{index}", "names", 1, track_id=track, verdict="junk", time=index, edit=f"{index:09}")
    trackmine.name(run, verdict="junk", tracks=last)


def make_run(folder: Path, video: Sequence, count: int) -> None:
    manifest = Manifest(package_version=trackmine.__version__)
    run = Run(Location.of(folder)).save_manifest(manifest)
    locators, rng = [frame.locator for frame in read_sequence(video)], np.random.default_rng(count)
    sequences = [video.model_copy(update={"name": f"drive-{index:03}"}) for index in range(count)]
    for sequence in sequences:
        write_sequence(run, sequence.name, locators, rng)
    make_edits(run)
    run.save_manifest(manifest.model_copy(update={"sequences": sequences}))


def start(run: Path, command: str, *words: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "trackmine", command, run, *words], stdout=subprocess.PIPE, text=True
    )


def peak_gigabytes(process: subprocess.Popen[str]) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) > 0:
        sys.exit(f"{process.args} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure_naming(run: Path) -> dict[str, tuple[float, float]]:
    began = time.perf_counter()
    memory = peak_gigabytes(start(run, "name", "bin", "--cluster", "7"))
    seconds = time.perf_counter() - began
    trackmine.undo(run)
    return {"name, a cluster": (seconds, memory)}


def measure_review(run: Path) -> dict[str, tuple[float, float]]:
    began, server = time.perf_counter(), start(run, "review")
    url = server.stdout.readline().split()[-1]
    seconds = {"start": time.perf_counter() - began}

    def ask(title: str, path: str, body: object = None) -> bytes:
        request = urllib.request.Request(url + path, body and json.dumps(body).encode(), {"Origin": url.rstrip("/")})
        began = time.perf_counter()
        answer = urllib.request.urlopen(request).read()
        seconds[title] = time.perf_counter() - began
        return answer

    try:
        ask("load the page", "")
        track = json.loads(ask("a page of tracks", "api/group?key=cluster:0&offset=0&limit=150"))[0]["track_id"]
        ask("a track in its frame", f"api/detail?track={track}")
        for title in ("first search", "later searches"):
            ask(title, f"api/group?key=similar:{track}&offset=0&limit=150")
        ask("name a cluster", "api/edit", {"verdict": "named", "name": "post", "groups": ["cluster:0"]})
        ask("drop a track", "api/edit", {"verdict": "rejected", "tracks": [track]})
        for _ in range(2):
            ask("undo", "api/undo", [0])
    finally:
        server.terminate()
    memory = peak_gigabytes(server)
    return {f"review, {title}": (value, memory) for title, value in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true", help="Generate the runs, and time nothing.")
    arguments = parser.parse_args()
    folder = arguments.folder
    runs = {folder / "tenth": SEQUENCES // 10, folder / "whole": SEQUENCES}
    if arguments.prepare:
        folder.mkdir(parents=True)
        make_video(folder / "drive.mp4")
        [video], _ = find_sequences([str(folder / "drive.mp4")], SourceSettings())
        for run, count in runs.items():
            make_run(run, video, count)
        return
    if not folder.exists():  # in a process of its own, since a child's peak memory starts from its parent's
        subprocess.run([sys.executable, __file__, folder, "--prepare"], check=True)
    tenth, whole = (measure_naming(run) | measure_review(run) for run in runs)
    print("| | 36,000 tracks | 360,000 tracks | ratio | peak memory |\n|---|---|---|---|---|")
    for title, (seconds, memory) in whole.items():
        small = tenth[title][0]
        print(f"| {title} | {small:.2f} s | {seconds:.2f} s | {seconds / small:.1f} | {memory:.1f} GB |")


if __name__ == "__main__":
    main()
