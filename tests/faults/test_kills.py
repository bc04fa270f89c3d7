"""Commands are killed without warning, and given again."""

import random
import shutil
import signal
import time

import pytest

import trackmine
from tests.faults.mining import (
    CHEAP,
    SHARDS,
    attempt,
    model_processes,
    read_every_file,
    sabotage,
    shards,
    started,
    succeed,
    tables,
    wait_for,
)
from tests.runs import build_run
from trackmine.schemas.tables import MINED_TABLES


def die_at(place, number, *words):
    status, said = attempt(*words, env=sabotage(DIE_AT=f"{place} {number}"))
    assert status == -signal.SIGKILL, said


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.cluster)])
def test_local_mining_killed_at_random_moments_resumes_on_other_workers(clip, expected, tmp_path, seed):
    moments, run = random.Random(seed), tmp_path / "run"
    command = ["mine", clip, "--out", run, *CHEAP]
    with started(*command, "--workers", 1) as process:
        wait_for(lambda: shards(run, "done"), process)
        time.sleep(moments.uniform(0, 0.05))
    finished = {shard: (run / "work/results" / shard).stat().st_mtime_ns for shard in shards(run, "done")}
    assert len(finished) < SHARDS
    die_at(".parquet", moments.randint(1, len(MINED_TABLES)), *command, "--workers", 2)
    read_every_file(run)
    assert not tables(run)["tracks"]
    assert "Nothing new was mined" in succeed(*command, "--workers", 3)
    assert tables(run) == expected
    assert finished == {shard: (run / "work/results" / shard).stat().st_mtime_ns for shard in finished}


def test_local_worker_that_is_killed_is_replaced_and_its_shard_is_mined(clip, expected, tmp_path):
    with started("mine", clip, "--out", tmp_path, "--workers", 1, *CHEAP) as process:
        wait_for(lambda: shards(tmp_path, "done"), process)
        [worker] = model_processes(process)
        worker.kill()
        status, said = process.finish()
    assert status == 0, said
    assert tables(tmp_path) == expected


def test_a_killed_clustering_leaves_the_earlier_one_whole(tmp_path):
    run = build_run(tmp_path).root.path
    untouched = shutil.copytree(run, tmp_path / "untouched")
    before = trackmine.open_run(run).table("clusters")
    die_at("clusters.parquet", 1, "cluster", run)
    read_every_file(run)
    assert trackmine.open_run(run).table("clusters") == before
    trackmine.cluster(run), trackmine.cluster(untouched)
    assert trackmine.open_run(run).table("clusters") == trackmine.open_run(untouched).table("clusters") != before


def test_a_killed_naming_names_nothing_and_keeps_earlier_names(tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, "post", cluster=1)
    before = run.table("names")
    die_at("/names/", 1, "name", run.root, "bin", "--cluster", 0)
    read_every_file(run.root.path)
    assert run.table("names") == before
    trackmine.name(run, "bin", cluster=0)
    named = run.query("SELECT track_id FROM names WHERE name = 'bin' ORDER BY 1")
    assert named == run.query("SELECT track_id FROM clusters WHERE cluster = 0 ORDER BY 1")


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        (["cluster"], "FROM clusters ORDER BY ALL"),
        (["name", "bin", "--cluster", 0], "FROM categories ORDER BY track_id"),
    ],
    ids=["cluster", "name"],
)
def test_a_command_killed_at_random_moments_has_done_all_or_nothing(tmp_path, words, outcome):
    run, moments = build_run(tmp_path), random.Random(0)
    undisturbed = shutil.copytree(run.root.path, tmp_path / "undisturbed")
    began = time.monotonic()
    succeed(words[0], undisturbed, *words[1:])
    seconds, before, after = (
        time.monotonic() - began,
        run.query(outcome),
        trackmine.open_run(undisturbed).query(outcome),
    )
    for _ in range(4):
        with started(words[0], run.root, *words[1:]):
            time.sleep(seconds * moments.uniform(0.5, 1))
        read_every_file(run.root.path)
        assert run.query(outcome) in (before, after)
    succeed(words[0], run.root, *words[1:])
    assert run.query(outcome) == after != before


@pytest.mark.cluster
def test_killed_training_ends_with_the_same_weights(tmp_path):
    run = build_run(tmp_path)
    trackmine.name(run, "bin", cluster=0)
    command = ["train", run.root, "--steps", 4, "--batch", 1, "--enlarge", 0.2, "--max-frames", 4, "--out"]
    succeed(*command, tmp_path / "undisturbed")
    with started(*command, tmp_path / "model") as process:
        wait_for(process.children, process)
        time.sleep(random.Random(0).uniform(0, 3))
    assert not (tmp_path / "model/training.json").exists()
    die_at("/model/config.json", 1, *command, tmp_path / "model")
    succeed(*command, tmp_path / "model")
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("model", "undisturbed")]
    assert (weights[0] == weights[1]) is True  # pytest would take minutes to show the difference
