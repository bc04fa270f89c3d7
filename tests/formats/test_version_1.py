"""What format version 1 wrote, from eight small frames of the demo clip. The archive never changes."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import trackmine

ROWS = {
    "sequences": 1, "frames": 8, "keyframes": 4, "tracks": 2, "observations": 13, "crops": 2, "embeddings": 2,
    "clusters": 1, "names": 2,
}  # fmt: skip


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("v1.zip"), tmp_path)
    return tmp_path


def test_the_run_opens_with_every_row_and_name(stored):
    run = trackmine.open_run(stored / "run")
    assert {table: len(run.table(table)) for table in ROWS} == ROWS
    assert run.query("SELECT track_id, name, verdict FROM categories ORDER BY track_id").to_pylist() == [
        {"track_id": "t2ffe721995dbee2", "name": None, "verdict": "junk"},
        {"track_id": "ta82acd4fb7de464", "name": "Türschwelle", "verdict": "named"},
    ]
    assert trackmine.status(run).shards_done == 2
    assert trackmine.report(run).exists()


def test_the_run_resumes_from_its_shard_results_without_mining(stored):
    sql = "SELECT track_id, frame, round(x1), round(y2), measured FROM observations ORDER BY ALL"
    before = trackmine.open_run(stored / "run").query(sql)
    resumed = trackmine.mine(stored / "street", stored / "run")  # from a new place, so it is published again
    assert (resumed.frames, resumed.published) == (0, ["street"])
    assert resumed.run.query(sql) == before


def test_the_model_detects_what_it_did(stored):
    trackmine.detect(stored / "model", stored / "street", stored / "again.parquet")
    then, now = (
        pd.read_parquet(stored / name).sort_values("score").groupby("frame").last()
        for name in ("found.parquet", "again.parquet")
    )
    pd.testing.assert_frame_equal(now, then, atol=0.5)
