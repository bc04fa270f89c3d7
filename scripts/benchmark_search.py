"""The time of a search in a large run, for docs/benchmarks/discovery.md. It needs 10 kB of disk a track.

python scripts/benchmark_search.py RUN OUT [--tracks 360000]

OUT is made of copies of RUN's tracks, with noise on their embeddings, in sequences of the size of the paper's.
"""

import argparse
import random
import resource
import sys

import numpy as np
import pyarrow as pa
from measuring import measure

import trackmine
from trackmine.discovery.vocabulary import OBJECTS, read_names
from trackmine.files import Location
from trackmine.schemas.manifest import Manifest
from trackmine.schemas.tables import TABLES
from trackmine.store.context_crops import read_context_crops
from trackmine.store.embeddings import embedding_matrix
from trackmine.store.run import Run, open_run

NOISE = 0.01
SEQUENCE_TRACKS = 1286
ROW_GROUPS = 25  # of a sequence's crops, one for each shard


def enlarge(source: Run, out: Location, count: int) -> None:
    tracks = source.query(
        """
        SELECT * EXCLUDE (crop) FROM tracks JOIN embeddings USING (track_id)
        JOIN (SELECT track_id, frame, x1, y1, x2, y2 FROM crops) USING (track_id)
        WHERE frame = representative_frame ORDER BY track_id
        """
    )
    with source.connect() as connection:
        contexts = [crop.jpeg for crop in read_context_crops(connection, tracks["track_id"].to_pylist())]
    run = Run(out).save_manifest(Manifest(package_version=trackmine.__version__))
    embeddings, noise = embedding_matrix(tracks["embedding"]), np.random.default_rng(0)
    tracks = tracks.append_column("context", pa.array(contexts))
    for start in range(0, count, SEQUENCE_TRACKS):
        numbers = np.arange(start, min(start + SEQUENCE_TRACKS, count))
        rows, frames = numbers % len(tracks), numbers - start
        noisy = embeddings[rows] + NOISE * noise.standard_normal(embeddings[rows].shape, np.float32)
        columns = dict(zip(tracks.column_names, tracks.take(rows).columns, strict=True)) | {
            "track_id": [f"t{number:015x}" for number in numbers],
            "sequence": [f"copy-{start}"] * len(rows),
            "embedding": pa.FixedSizeListArray.from_arrays(noisy.ravel(), noisy.shape[1]),
            "frame": frames,
            "representative_frame": frames,
            "crop": pa.nulls(len(rows)),
        }
        for name in ("tracks", "crops", "embeddings"):
            with run.table_writer(name, f"copy-{start}") as writer:
                table = pa.table(columns).select(TABLES[name].names).cast(TABLES[name])
                writer.write_table(table, SEQUENCE_TRACKS // ROW_GROUPS + 1 if name == "crops" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("out", type=Location.of)
    parser.add_argument("--tracks", type=int, default=360_000)
    arguments = parser.parse_args()
    if not arguments.out.exists():
        enlarge(open_run(arguments.run), arguments.out, arguments.tracks)
    spent = 0.0
    run, phrase = arguments.out, f"a round sign with the number {random.randrange(10_000)}"
    cases = {"a word of the vocabulary": random.choice(read_names(OBJECTS)), "a new phrase": phrase, "again": phrase}
    if not (run / "work/search/index.npz").exists():
        cases = {"the first, which indexes": "bollard"} | cases
    for case, text in cases.items():
        cost = measure([sys.executable, "-m", "trackmine", "search", run.uri, text])
        before, spent = spent, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        print(f"{case}: {cost.seconds:.1f} s, {spent - before:.1f} core-seconds, {cost.gigabytes:.2f} GB", flush=True)
