"""Things die under a job on a Dask cluster, and the tables come to equal an undisturbed run's."""

import random
import subprocess
import time

import pytest

from tests.faults.mining import (
    CHEAP,
    SHARDS,
    attempt,
    model_processes,
    sabotage,
    shards,
    started,
    succeed,
    tables,
    wait_for,
)
from tests.recordings import panning, write_video

pytestmark = pytest.mark.cluster


def records(run):
    """That of a shard holds its timings, so it differs each time that the shard is mined."""
    return {shard: (run / "work/done" / shard).read_bytes() for shard in shards(run.uri, "done")}


def test_dask_shards_that_a_killed_launchers_workers_mine_a_second_time_are_stored_once(dask, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "twice") as launcher:
        launcher.kill()
        succeed("mine", s3 / "videos", "--out", run, "--workers", 1)
        first = records(run)
    dask.wait_until_idle()
    assert len(records(run).items() - first.items()) == 2
    assert "Nothing new was mined" in succeed(*dask.mine(run))
    assert tables(run.uri) == expected


def test_dask_job_waits_for_a_storage_server_that_stops_for_a_while(dask, seaweedfs, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "outage") as launcher:
        seaweedfs.stop()
        dask.thaw()
        time.sleep(10)
        seaweedfs.start()
        status, said = launcher.finish()
    assert status == 0, said
    assert tables(run.uri) == expected


def test_dask_workers_whose_disks_are_full_stop_the_job_and_lose_nothing(dask, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "full") as launcher:
        dask.client.run(subprocess.getoutput, "cat /dev/zero >/tmp/ballast")
        dask.thaw()
        status, said = launcher.finish()
    dask.wait_until_idle()
    dask.client.run(subprocess.getoutput, "rm /tmp/ballast")
    assert status == 1 and "No space left on device" in said and "Traceback" not in said, said
    assert not shards(run.uri, "failed")
    succeed(*dask.mine(run))
    assert tables(run.uri) == expected


def test_dask_worker_replaces_a_model_process_that_is_killed(dask, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "model killed") as launcher:
        for process in dask.frozen:
            process.kill()
        status, said = launcher.finish()
    assert status == 0, said
    assert tables(run.uri) == expected


def test_dask_worker_that_is_killed_leaves_its_shard_to_the_other(dask, s3, expected):
    with dask.job_with_two_shards_in_hand(run := s3 / "worker killed") as launcher:
        victim, survivor = dask.workers
        loaded = model_processes(survivor.process)
        victim.stop()
        dask.thaw()
        status, said = launcher.finish()
    assert status == 0, said
    assert tables(run.uri) == expected
    assert model_processes(survivor.process) == loaded


def test_dask_job_killed_whole_at_a_random_moment_resumes_on_one_worker(dask, s3, expected):
    with started(*dask.mine(run := s3 / "all killed")) as launcher:
        wait_for(lambda: shards(run.uri, "done"), launcher)
        time.sleep(random.Random(0).uniform(0, 0.3))
        launcher.kill()
        for worker in dask.workers:
            worker.stop()
    finished = records(run)
    assert 0 < len(finished) < SHARDS
    dask.revive(1)
    succeed(*dask.mine(run))
    assert tables(run.uri) == expected
    assert finished.items() < records(run).items()


def test_dask_file_that_crashes_the_decoder_costs_that_file_alone(dask, s3, expected, tmp_path):
    for seed, name in enumerate(["crashes_at_once.mp4", "crashes_later.mp4"]):
        (s3 / "bad" / name).write_bytes(write_video(tmp_path / name, panning(4, seed=seed)).read_bytes())
    command = ["mine", s3 / "bad", s3 / "videos", "--out", s3 / "crashed", *CHEAP, *dask.flags]
    status, said = attempt(*command, env=sabotage(CRASH_DECODER="1"))
    assert status == 1 and "Traceback" not in said, said
    assert "crashes_at_once.mp4: crashed the decoder (SIGSEGV)" in said
    assert "crashes_later.mp4: from 0.0 to 0.4 s, its worker died of SIGSEGV" in said
    assert tables(f"{s3}/crashed") == expected
