"""Running a graph on the runner that Beam's flags name."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.pipeline import dataflow
from trackmine.pipeline.flags import is_given, parse_flags, runner_flag

Graph = Callable[[beam.Pipeline], None]

TICK_SECONDS = 0.5
CANCEL_SECONDS = 30.0

_LOCAL_RUNNERS = {"", "direct", "switchingdirect", "fnapi"}
_JOB_SERVICES = {"portable", "flink", "spark"}
_EXTRAS = {"dask": "distributed", "dataflow": "apitools"}  # a runner's extra, and a module that shows it is installed
_UNLISTED = {"dask": "apache_beam.runners.dask.dask_runner.DaskRunner"}  # Beam knows it by its full name only
_RAISED = re.compile(r"^(?:[\w.]+\.)?\w*(?:Error|Exception): (.+)$", re.MULTILINE)
_STEP = re.compile(r" \[while running '.*")


class Runner:
    """Builds and runs pipelines with the user's flags. `work` is the run's working folder."""

    def __init__(self, flags: Sequence[str], work: Location) -> None:
        self._flags, self._work = list(flags), work
        self._given = runner_flag(self._flags)
        self._name = self._given.rpartition(".")[2].lower().removesuffix("runner")
        self._class = _UNLISTED.get(self._name, self._given)
        self.is_local = self._name in _LOCAL_RUNNERS
        self.reshuffles = self._name != "dask"
        if self._name in _EXTRAS and not find_spec(_EXTRAS[self._name]):
            raise TrackmineError(
                f"--runner {self._given} needs an extra; in trackmine's folder, run pip install '.[{self._name}]'"
            )
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        if not self.is_local:
            if not logging.root.handlers:  # Beam would add one, and print the workers' tracebacks through it
                logging.root.addHandler(logging.NullHandler())
            try:
                beam.runners.create_runner(self._class)
            except (ValueError, ImportError) as error:
                raise TrackmineError(f"--runner {self._given}: {error}") from None
        self._parsed = parse_flags(self._flags)
        asked = is_given("direct_num_workers", self._flags)
        self.direct_workers = self._parsed.direct_num_workers if asked else None
        """What the user asked of Beam's own flag."""

    def check(self, inputs: list[str], device: str) -> None:
        """Refuse flags with which a cluster could not do the job."""
        flags = self._parsed
        if self._name == "dataflow":
            dataflow.check_job(flags, [*inputs, self._work.parent.uri], device)
        if self._name == "dask" and not (flags.address or flags.scheduler_file):
            raise TrackmineError("give --dask_client_address HOST:PORT; to mine on this machine, leave out --runner")
        if self._name == "portable" and not flags.job_endpoint:
            raise TrackmineError(f"--runner {self._given} needs --job_endpoint HOST:PORT")
        self.pipeline()

    def pipeline(self, bundles: int = 1, gpu: bool = True) -> beam.Pipeline:
        """Make an empty pipeline. Locally it runs `bundles` at a time. Without `gpu`, it rents none."""
        if self.is_local:
            # DirectRunner would download Prism, and this runner's other modes listen on every interface.
            options = PipelineOptions(self._flags, direct_running_mode="in_memory", direct_num_workers=bundles)
            options.view_as(StandardOptions).runner = None
            return beam.Pipeline(FnApiRunner(), options)
        chosen: dict[str, Any] = {}
        if self._name == "dask" and not (self._parsed.npartitions or self._parsed.partition_size):
            chosen = {"partition_size": 1}  # or 128 shards would be one task
        elif self._name == "dataflow":
            chosen = dataflow.job_options(self._parsed, self._work, gpu)
        elif self._name in _JOB_SERVICES and not is_given("sdk_worker_parallelism", self._flags):
            chosen = {"sdk_worker_parallelism": 0}  # a process for each core; by default all slots would share one
        try:
            return beam.Pipeline(self._class, PipelineOptions(self._flags, **chosen))
        except ValueError as error:
            raise TrackmineError(f"--runner {self._given}: {error}") from None

    def run(self, graph: Graph, bundles: int, tick: Callable[[], None] = lambda: None, gpu: bool = True) -> None:
        """Run a graph to its end, calling `tick` now and then on this thread. If that raises, the job is cancelled."""
        pipeline = self.pipeline(bundles, gpu)
        graph(pipeline)
        job: Future[Any] = Future()
        ended: Future[None] = Future()
        if unannounced := self._name == "dataflow":
            dataflow.relay_messages()
        threading.Thread(target=_run_into, args=(pipeline, job, ended), daemon=True).start()
        try:
            while True:
                is_over = wait([ended], TICK_SECONDS).done
                if unannounced and job.done() and getattr(job.result(), "has_job", False):  # a dry run has none
                    unannounced = False
                    dataflow.announce(job.result().job_id(), self._parsed, self._work)
                if is_over:
                    break
                tick()
        except BaseException:
            if not self.is_local:
                with suppress(Exception):  # what stopped the driver is the news
                    job.result(CANCEL_SECONDS).cancel()
            raise
        finally:
            if self._name == "dask" and job.done():  # Beam leaves its connection open
                job.result().client.close()
        if error := ended.exception():
            # Beam wraps what it cannot add its step's name to. Anything else that fails here is a bug.
            if self.is_local and not any(isinstance(e, TrackmineError | OSError) for e in (error, error.__context__)):
                raise error
            where = "" if self.is_local else f"the job on {self._given} failed: "
            raise TrackmineError(f"{where}{_cause(error)}\nFinished shards are kept, and the same command carries on.")


def _run_into(pipeline: beam.Pipeline, job: "Future[Any]", ended: "Future[None]") -> None:
    try:
        job.set_result(pipeline.run())
        job.result().wait_until_finish()
        ended.set_result(None)
    except BaseException as error:
        ended.set_exception(error)


def _cause(error: BaseException) -> str:
    """Give an error's last message. Some runners hand back a worker's whole traceback as text."""
    text = str(error).strip() or type(error).__name__
    return _STEP.sub("", (_RAISED.findall(text) or [text])[-1])
