"""The child process that holds the models and mines the shards that it is sent.

It answers each request with any number of ("progress", share) and ("note", text), then ("done", value) or
("error", message). It ends when its parent does.
"""

import logging
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cv2

from trackmine.errors import TrackmineError
from trackmine.mining.job import Models
from trackmine.mining.shard import ShardMiner
from trackmine.schemas.jobs import MiningJob
from trackmine.schemas.shards import Shard, ShardReport

GPU_WORKER_THREADS = 4


def serve(parent: Connection) -> None:
    job, device = parent.recv()
    cv2.setNumThreads(1 if device == "cpu" else GPU_WORKER_THREADS)
    _forward_notes(parent)
    try:
        models = Models.load(job, device)
    except TrackmineError as error:
        parent.send(("error", str(error)))
        return
    parent.send(("done", None))
    while True:
        shard = parent.recv()
        try:
            parent.send(("done", _mine(shard, models, job, lambda share: parent.send(("progress", share)))))
        except TrackmineError as error:
            parent.send(("error", str(error)))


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
