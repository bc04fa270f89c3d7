"""The child process that holds the models and mines the shards that it is sent.

It answers each request with any number of ("progress", share) and ("note", text), then ("done", value),
("error", message) about one shard, or ("fatal", message) about all. It ends when its parent does, or when left idle.
"""

import logging
import sys
from collections.abc import Callable
from contextlib import nullcontext
from multiprocessing.connection import Connection
from typing import Any

import cv2

from trackmine.buckets import StorageError
from trackmine.errors import TrackmineError
from trackmine.inference.remote import fetch_weights
from trackmine.mining.models import Models
from trackmine.mining.shard import ShardMiner
from trackmine.schemas.shards import MiningJob, Shard, ShardReport
from trackmine.sources.images.decoding import tried_apart
from trackmine.sources.prober import Prober

GPU_WORKER_THREADS = 4
IDLE_SECONDS = 120  # a cluster's workers outlive the job, and nothing tells them that it is over


def serve(parent: Connection) -> None:
    job, device = parent.recv()
    cv2.setNumThreads(1 if device == "cpu" else GPU_WORKER_THREADS)
    _forward_notes(parent)
    try:
        models = Models.load(_with_local_models(job), device)
    except TrackmineError as error:
        parent.send(("fatal", str(error)))
        return
    parent.send(("done", None))
    while parent.poll(IDLE_SECONDS):
        shard, has_crashed = parent.recv()
        try:
            with tried_apart(Prober(may_fork=False)) if has_crashed else nullcontext():
                parent.send(("done", _mine(shard, models, job, lambda share: parent.send(("progress", share)))))
        except TrackmineError as error:
            parent.send(("fatal" if isinstance(error, StorageError) else "error", str(error)))


def _with_local_models(job: MiningJob) -> MiningJob:
    fetched = {
        role: model.model_copy(update={"id": str(fetch_weights(model.id, model.revision).folder)})
        for role, model in job.models.items()
        if "://" in model.id
    }
    return job.model_copy(update={"models": job.models | fetched})


def _mine(shard: Shard, models: Models, job: MiningJob, progress: Callable[[float], None]) -> tuple[bytes, ShardReport]:
    miner = ShardMiner(shard, models, job.settings, progress)
    with miner.stopwatch.stage("tracking"):
        result = miner.mine()
        packed = result.pack()
    seconds = miner.stopwatch.seconds
    return packed, ShardReport(frames=len(result.frames), size=len(packed), seconds=seconds, problems=miner.problems)


def _forward_notes(parent: Connection) -> None:
    class Forward(logging.Handler):
        def emit(self, record: Any) -> None:
            parent.send(("note", record.getMessage()))

    logging.getLogger("trackmine").addHandler(Forward())
    logging.getLogger("trackmine").setLevel(logging.INFO)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
