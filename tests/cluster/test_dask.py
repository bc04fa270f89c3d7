"""Mining on a Dask cluster."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.faults.mining import FRAMES, SHARDS, attempt, shards, succeed, tables
from trackmine.inference.cache import cache_folder
from trackmine.inference.weights import fetch_weights

pytestmark = pytest.mark.cluster


def test_dask_mines_the_local_runners_tracks_on_both_workers_which_load_each_model_once(dask, s3, expected):
    for run in (s3 / "run", s3 / "again"):
        said = succeed(*dask.mine(run))
        assert f"Mining: {FRAMES} of {FRAMES} frames" in said and f"Mined {FRAMES} frames" in said
        assert tables(run.uri) == expected
    for worker in dask.workers:
        assert "DetrGraph" in worker.loads() and len(worker.loads()) == len(set(worker.loads()))


def test_dask_workers_share_no_disk_with_the_launcher_or_with_each_other(dask, clip):
    for path in (
        clip,
        cache_folder(),
        fetch_weights("facebook/detr-resnet-50").folder,
        *(w.home for w in dask.workers),
    ):
        assert os.path.exists(path) and not any(dask.client.run(os.path.exists, str(path)).values())  # noqa: PTH110
    first, second = dask.client.nthreads()
    places = "~/mark ./mark ~/.cache/trackmine/mark ~/.cache/huggingface/mark /tmp/mark /dev/shm/mark"
    dask.client.run(subprocess.getoutput, f"touch {places}", workers=[first])
    seen = dask.client.run(subprocess.getoutput, f"ls {places} 2>/dev/null | wc -l")
    assert seen == {first: "6", second: "0"}


def test_dask_job_is_cancelled_by_ctrl_c_and_the_same_command_carries_on(dask, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "cancelled") as launcher:
        launcher.send_signal(signal.SIGINT)
        status, said = launcher.finish()
    assert status == 130 and "interrupted" in said and "Traceback" not in said, said
    dask.wait_until_idle()
    assert len(shards(run.uri, "done")) == 2 < SHARDS
    assert "Waiting" not in succeed(*dask.mine(run))
    assert tables(run.uri) == expected


def test_dask_workers_get_a_local_model_through_the_run(dask, s3, expected, tmp_path):
    model = shutil.copytree(fetch_weights("facebook/dinov2-small").folder, tmp_path / "embedder")
    succeed(*dask.mine(s3 / "shipped", "--embedder", model))
    assert tables(f"{s3}/shipped") == expected


def test_dask_workers_report_a_model_that_they_cannot_load(dask, s3, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "detr", "id2label": {"0": "post"}}')
    (tmp_path / "model.safetensors").write_text("not tensors")
    status, said = attempt(*dask.mine(s3 / "broken", "--oracle", tmp_path))
    assert status == 1 and "the job on DaskRunner failed: cannot load the model" in said, said
    assert "Traceback" not in said and str(tmp_path) not in said
    revision = json.loads((s3 / "broken/manifest.json").read_bytes())["models"]["oracle"]["revision"]
    assert (s3 / f"broken/work/models/{revision}/model.safetensors").read_bytes() == b"not tensors"
    assert not shards(f"{s3}/broken", "failed")


def test_dask_workers_embed_the_stored_crops_as_mining_did(dask, s3, expected):
    succeed(*dask.mine(run := s3 / "embedded"))
    (name,) = set((run / "embeddings").names()) - {"empty.parquet"}
    (run / "embeddings" / name).remove()
    before = sum(len(worker.loads()) for worker in dask.workers)
    assert "Embedding: " in succeed("embed", run, *dask.flags)
    assert tables(run.uri) == expected
    assert sum(len(worker.loads()) for worker in dask.workers) == before + 1
