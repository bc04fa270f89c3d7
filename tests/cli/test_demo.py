"""The main job, as a user meets it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from pycocotools import mask as coco

import trackmine
from trackmine.cli.main import COMMANDS, main
from trackmine.detectors.registry import find_detector, open_detector
from trackmine.inference.engine import Engine
from trackmine.schemas.tables import TABLES
from trackmine.sources.demo import demo_clip
from trackmine.tracking.crops import decode_jpeg

DOCS = Path(__file__).parents[2] / "docs"
QUERY_EXAMPLES = (DOCS / "tables.md").read_text().partition("## Other tools")[0]
CUTS = (30, 76, 137, 187, 242)


@pytest.fixture(scope="module")
def run(demo):
    return trackmine.open_run(demo[0])


def test_it_shows_progress_a_summary_and_the_next_command_and_nothing_else(demo):
    folder, process = demo
    assert re.search(r"250 of 250 frames, [\d.]+ frames/s, 0:00:00 left", process.stderr)
    expected = r"[\w ]+: [\d,]+ of [\d,]+|Preparing |Quantising |Downloading |Fetching "  # the last is the hub client's
    assert all(re.match(expected, line) for line in process.stderr.splitlines() if line)
    assert process.stdout.startswith("Mined 250 frames") and "Next: trackmine review runs/demo" in process.stdout
    assert (folder / "report/index.html").exists()


def test_it_finds_the_streets_known_objects_and_unknown_ones(run):
    assert {"person", "car", "bicycle", None} <= set(run.table("tracks")["label"].to_pylist())
    assert len(run.table("clusters")) == len(run.query("FROM tracks WHERE label IS NULL")) > 20


def test_tracks_have_a_box_on_every_frame_and_end_at_cuts(run):
    tracks = run.query(
        """SELECT first_frame, last_frame, list(frame ORDER BY frame) AS frames
        FROM tracks JOIN observations USING (track_id) GROUP BY track_id, first_frame, last_frame"""
    ).to_pylist()
    for track in tracks:
        assert track["frames"] == list(range(track["first_frame"], track["last_frame"] + 1))
        assert not any(track["first_frame"] < cut <= track["last_frame"] for cut in CUTS)


def test_a_measured_box_has_a_mask_that_lies_in_it(run):
    for row in run.table("observations").to_pylist():
        assert 0 <= row["x1"] < row["x2"] <= 640 and 0 <= row["y1"] < row["y2"] <= 272
        assert row["measured"] == (row["mask"] is not None)
        if row["measured"]:
            x, y, width, height = coco.toBbox(row["mask"])
            assert row["mask"]["size"] == [272, 640] and coco.area(row["mask"]) > 0
            assert (
                row["x1"] - 1 <= x <= x + width <= row["x2"] + 1 and row["y1"] - 1 <= y <= y + height <= row["y2"] + 1
            )


@pytest.mark.parametrize("table", TABLES)
def test_duckdb_polars_and_pandas_read_a_table_unaided(demo, run, table):
    folder = demo[0] / table
    counts = duckdb.read_parquet(f"{folder}/*.parquet").shape, pl.read_parquet(f"{folder}/*.parquet").shape
    assert {*counts, pd.read_parquet(folder).shape} == {(len(run.table(table)), len(TABLES[table]))}


@pytest.mark.parametrize("sql", re.findall(r"```sql\n(.*?)```", QUERY_EXAMPLES, re.DOTALL))
def test_the_documented_sql_finds_rows(run, sql):
    assert len(run.query(sql))


def test_every_command_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    assert not [command for command in COMMANDS if not re.search(rf"trackmine {command}\s", manual)]


@pytest.mark.cluster
def test_run_with_train_goes_on_to_a_model_of_the_best_clusters(demo, tmp_path, capsys):
    folder = shutil.copytree(demo[0], tmp_path / "run")
    (folder / "report/index.html").unlink()
    quick = "--detector compact --steps 1 --batch 1 --enlarge 0.3 --max-frames 20 --no-remeasure --no-likeness"
    quick += " --no-suggest-names"
    assert main(["run", str(demo_clip()), "--out", str(folder), "--train", *quick.split()]) == 0
    assert "Nothing new was mined" in capsys.readouterr().out and (folder / "report/index.html").exists()
    clusters = {f"cluster-{number}" for number in trackmine.open_run(folder).table("clusters")["cluster"].to_pylist()}
    classes = open_detector(find_detector(folder / "model"), Engine()).classes
    assert 1 <= len(classes) <= 3 and set(classes) <= clusters - {"cluster--1"}


def test_crops_show_their_surroundings_in_a_square(run):
    for context in run.table("crops")["context"].to_pylist():
        height, width, _ = decode_jpeg(context).shape
        assert 48 <= height == width <= 160


def test_status_gives_shards_statistics_and_stage_times(demo, capsys):
    assert main(["status", str(demo[0])]) == 0
    printed = capsys.readouterr().out
    assert "1 done, 0 failed, 0 left" in printed
    assert re.search(r"frames +250\n", printed) and re.search(r"oracle +[\d.]+ +\d+ +\d+%", printed)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_nothing_heavy(command):
    code = (
        "import sys, atexit; from trackmine.cli.main import main; atexit.register(lambda: print(*sys.modules)); main()"
    )
    words = subprocess.check_output([sys.executable, "-c", code, *command.split(), "--help"], text=True).split()
    assert "usage:" in words and not {"numpy", "torch", "apache_beam", "duckdb"} & set(words)
