"""Beam's options, and running a graph with them."""

import argparse
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from trackmine.errors import TrackmineError

_LOCAL_RUNNERS = {"", "direct", "switchingdirect", "fnapi"}
TICK_SECONDS = 0.5


class Runner:
    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = list(flags)
        parsed = _parse(self._flags)
        name = (parsed.runner or "").rpartition(".")[2].lower().removesuffix("runner")
        self.is_local = name in _LOCAL_RUNNERS
        self.direct_workers = (
            parsed.direct_num_workers if any(f.startswith("--direct_num_workers") for f in flags) else None
        )
        """What the user asked of Beam's own flag."""
        if not self.is_local:
            try:
                beam.runners.create_runner(parsed.runner)
            except (ValueError, ImportError) as error:
                raise TrackmineError(f"--runner {parsed.runner}: {error}") from None

    def run(
        self, graph: Callable[[beam.Pipeline], None], bundles: int, tick: Callable[[], None] = lambda: None
    ) -> None:
        """Run a graph to its end, locally `bundles` at a time, calling `tick` now and then on this thread."""
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        if self.is_local:
            # DirectRunner would download Prism, and this runner's other modes listen on every interface.
            options = PipelineOptions(self._flags, direct_running_mode="in_memory", direct_num_workers=bundles)
            options.view_as(StandardOptions).runner = None
            pipeline = beam.Pipeline(FnApiRunner(), options)
        else:
            pipeline = beam.Pipeline(options=PipelineOptions(self._flags))
        graph(pipeline)
        outcome: Future[None] = Future()
        threading.Thread(target=_run_into, args=(pipeline, outcome), daemon=True).start()
        while not wait([outcome], TICK_SECONDS).done:
            tick()
        outcome.result()


def _run_into(pipeline: beam.Pipeline, outcome: "Future[None]") -> None:
    try:
        pipeline.run().wait_until_finish()
        outcome.set_result(None)
    except BaseException as error:
        outcome.set_exception(error)


def _parse(flags: list[str]) -> argparse.Namespace:
    """Beam would warn of a misspelt option and carry on without it."""
    parser = _Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    parsed, unknown = parser.parse_known_args(flags)
    if unknown:
        raise TrackmineError(f"{unknown[0]} is not an option of trackmine or of Beam; see `trackmine mine --help`")
    return parsed


class _Parser(beam.options.pipeline_options._BeamArgumentParser):
    def error(self, message: str) -> None:
        raise TrackmineError(message)
