"""Mines in this process, with the networks' outputs kept on disk, so that a rule can be changed and measured again.

Only inputs that were not seen before cost a network any time. Tables are written as `mine` writes them.
"""

import hashlib
import os
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import trackmine
from trackmine.inference.engine import Engine, Network, startup_seconds
from trackmine.mining.publishing import write_tables
from trackmine.mining.stitching import label_tracks, stitch_tracks
from trackmine.pipeline.dispatch import Dispatcher
from trackmine.pipeline.mining_driver import MiningDriver
from trackmine.progress import silent
from trackmine.schemas.shards import Shard


class CachedModels(ExitStack):
    """Within this context, `mine` is `trackmine.mine` on one core with cached networks."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self._workers = folder, {}
        self.calls, self.seconds = Counter(), Counter()
        """Of the last run, by network: its inputs, and the CPU time that they took when they were first computed."""

    def __enter__(self):
        build, run, models = Network.__init__, Network.__call__, self

        def named(network, graph, weights, *others, **options):
            build(network, graph, weights, *others, **options)
            network.cache = models.folder / f"{graph.rpartition(':')[2]}-{weights.version.revision[:8]}"
            network.cache.mkdir(parents=True, exist_ok=True)

        self.enter_context(patch.object(Network, "__init__", named))
        self.enter_context(patch.object(Network, "__call__", lambda *inputs: models._outputs(run, *inputs)))
        self.enter_context(patch.object(Dispatcher, "load_models", lambda *_: 1))
        self.enter_context(patch.multiple(MiningDriver, _mine=lambda *given: models._mine(*given), _publish=_publish))
        return self

    def mine(self, footage, out: Path, **settings):
        shutil.rmtree(out, ignore_errors=True)
        self.calls.clear()
        self.seconds.clear()
        return trackmine.mine(footage, out, **settings).run

    def _mine(self, driver, work, pending, progress):
        job = driver._job
        if (key := job.settings.model_dump_json(exclude={"fps"})) not in self._workers:
            self._workers = {key: job.load(Engine())}
        for plan in driver._plans:
            for span in plan.spans:
                if span.digest in pending:
                    work.commit(span.digest, *self._workers[key](Shard(sequence=plan.sequence, span=span), silent))

    def _outputs(self, run, network, *inputs):
        files = [network.cache / f"{_digest(row)}.npz" for row in zip(*inputs, strict=True)]
        if missing := [row for row, file in enumerate(files) if not file.exists()]:
            started, compiling = time.thread_time(), startup_seconds()
            outputs = run(network, *(array[missing] for array in inputs))
            if startup_seconds() > compiling:  # timed again, without the compiling
                started = time.thread_time()
                run(network, *(array[missing] for array in inputs))
            seconds = (time.thread_time() - started) / len(missing)
            for row, *own in zip(missing, *outputs, strict=True):
                np.savez(draft := files[row].with_suffix(f".{os.getpid()}.npz"), seconds, *own)
                draft.rename(files[row])
        seconds, *outputs = zip(*([*np.load(file).values()] for file in files), strict=True)
        name = network.cache.name.partition("-")[0]
        self.calls[name] += len(files)
        self.seconds[name] += float(sum(seconds))
        return tuple(map(np.stack, outputs))


def _publish(driver, work, fingerprints):
    settings = driver._job.settings
    for fingerprint in fingerprints:
        version = work.table_version(work.assigned_plan(fingerprint).sequence)
        write_tables(label_tracks(stitch_tracks(version, work, settings), settings), work, settings)


def _digest(arrays):
    """Of a large array, every seventh number tells it from any other."""
    samples = (
        array.ravel()[:: 7 if array.size > 100_000 else 1].tobytes() + bytes(str(array.shape), "ascii")
        for array in arrays
    )
    return hashlib.sha1(b"".join(samples)).hexdigest()
