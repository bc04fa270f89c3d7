"""What befalls one shard or one file touches no other."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

import trackmine
from tests.faults.mining import CHEAP, attempt, sabotage, shards, tables
from tests.recordings import panning, write_video
from trackmine.mining.pool import close_pool, shared_pool
from trackmine.mining.supervised import mine_supervised
from trackmine.schemas.jobs import MiningJob
from trackmine.schemas.recordings import Problem
from trackmine.schemas.shards import Shard, ShardReport
from trackmine.store.work import Work


def test_a_file_that_crashes_the_decoder_costs_that_file_alone(clip, expected, tmp_path):
    for seed, name in enumerate(["crashes_at_once", "crashes_later"]):
        write_video(tmp_path / f"videos/{name}.mp4", panning(4, seed=seed))
    shutil.copy(clip, tmp_path / "videos")
    command = ["mine", tmp_path / "videos", "--out", tmp_path / "run", "--workers", 1, *CHEAP]
    status, said = attempt(*command, env=sabotage(CRASH_DECODER="1"))
    assert status == 1 and "Traceback" not in said
    assert "crashes_at_once.mp4: crashed the decoder (SIGSEGV)" in said
    assert "crashes_later.mp4: from 0.0 to 0.4 s, its worker died of SIGSEGV" in said
    assert tables(tmp_path / "run") == expected


def test_one_shard_mined_twice_at_once_is_stored_once(clip, expected, mined):
    work = Work(trackmine.open_run(mined))
    [plan], manifest = work.plans(), work.run.manifest
    shard, other = (Shard(sequence=plan.sequence, span=span) for span in plan.spans[:2])
    for folder in ("done", "results"):
        (mined / "work" / folder / shard.id).unlink()
    shutil.rmtree(mined / "work/published")
    job = MiningJob(settings=manifest.settings, execution={"workers": 2}, models=manifest.models)

    def full_disk(share):
        raise OSError("no space left")

    try:
        with pytest.raises(OSError):  # the answer that nobody waited for must not pass for the next shard's
            shared_pool(job, 2).mine(other, full_disk)
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda _: work.commit(*mine_supervised(shard, job, work)), range(2)))
    finally:
        close_pool(job)
    assert trackmine.mine(clip, mined).frames == 0
    assert tables(mined) == expected


def test_a_result_outweighs_a_failed_attempt_in_either_order(mined):
    work = Work(trackmine.open_run(mined))
    outcomes = [(b"result", ShardReport(size=6)), (None, ShardReport(problems=[Problem(uri="/video", cause="died")]))]
    for number, order in enumerate(permutations(outcomes)):
        for outcome in order:
            work.commit(f"shard{number}", *outcome)
        assert f"shard{number}" in shards(mined, "done") - shards(mined, "failed")
