"""Mines a shard in a worker, and turns whatever happens into an outcome that can be stored."""

import time

from trackmine.schemas.recordings import Problem
from trackmine.schemas.shards import MiningJob, Shard, ShardReport
from trackmine.store.work import Work
from trackmine.workers.pool import ShardFailed, shared_pool

NOTE_SECONDS = 1.0


def mine_supervised(shard: Shard, job: MiningJob, work: Work) -> tuple[str, bytes | None, ShardReport]:
    noted = time.monotonic()

    def progress(share: float) -> None:
        nonlocal noted
        if time.monotonic() - noted > NOTE_SECONDS:
            noted = time.monotonic()
            work.note_progress(shard.id, share)

    try:
        return shard.id, *shared_pool(job, job.execution.workers).mine(shard, progress)
    except ShardFailed as failure:
        end = shard.sequence.duration if shard.span.end is None else shard.span.end
        problem = Problem(uri=shard.sequence.uri, cause=f"from {shard.span.start:.1f} to {end:.1f} s, {failure}")
        return shard.id, None, ShardReport(problems=[problem])
