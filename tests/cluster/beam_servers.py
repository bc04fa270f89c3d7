"""Beam's own job service, or its external worker pool: `python beam_servers.py jobs|workers PORT [POOL...]`.

Both would listen on every interface, and have no option against it.
"""

import socket
import sys
import threading
from itertools import cycle, islice

from apache_beam.options.pipeline_options import PortableOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.fn_api_runner.worker_handlers import ExternalWorkerHandler, WorkerHandlerManager
from apache_beam.runners.portability.local_job_service import BeamJob, LocalJobServicer
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from grpc._server import _Server

SLOTS = 2
HANDLERS = WorkerHandlerManager.get_worker_handlers


class JobOnTwoSlots(BeamJob):
    """The service's own kind of job has one slot, whatever the options say.

    This has two. As on Flink, they share one SDK process if `sdk_worker_parallelism` is 1, which is Beam's default.
    """

    def _invoke_runner(self):
        self.set_state(beam_job_api_pb2.JobState.RUNNING)
        options, runner = self.pipeline_options(), FnApiRunner(provision_info=self._provision_info)
        processes = int(options.view_as(PortableOptions).sdk_worker_parallelism) or SLOTS
        runner._num_workers = SLOTS
        WorkerHandlerManager.get_worker_handlers = lambda manager, environment, slots: list(
            islice(cycle(HANDLERS(manager, environment, min(slots, processes))), slots)
        )
        return runner.run_via_runner_api(self._pipeline_proto, options)


def start_workers_on(pools):
    """To each of Flink's TaskManagers, the job's one address means the pool beside it. Here they have a port each."""
    start, turns = ExternalWorkerHandler.start_worker, cycle(pools)

    def start_on_the_next(handler):
        handler._external_payload.endpoint.url = f"127.0.0.1:{next(turns)}"
        start(handler)

    ExternalWorkerHandler.start_worker = start_on_the_next


if __name__ == "__main__":
    listen = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, address: listen(server, f"127.0.0.1:{address.rpartition(':')[2]}")
    socket.getfqdn = lambda name="": "127.0.0.1"  # by which the workers are told to call back
    role, port = sys.argv[1], int(sys.argv[2])
    if role == "jobs":
        start_workers_on(sys.argv[3:])
        (server := LocalJobServicer(beam_job_type=JobOnTwoSlots)).start_grpc_server(port)
    else:
        _, server = BeamFnExternalWorkerPoolServicer.start(use_process=True, port=port)
    threading.Event().wait()
