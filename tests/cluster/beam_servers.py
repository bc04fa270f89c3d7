"""Beam's own job service, or its external worker pool: `python beam_servers.py jobs|workers PORT`.

Both would listen on every interface, and have no option against it.
"""

import socket
import sys
import threading

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.local_job_service import BeamJob, LocalJobServicer
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from grpc._server import _Server


class JobOnTwoWorkers(BeamJob):
    """The service's own kind of job asks the pool for one worker, whatever the options say."""

    def _invoke_runner(self):
        runner = FnApiRunner(provision_info=self._provision_info)
        runner._num_workers = 2
        return runner.run_via_runner_api(self._pipeline_proto, self.pipeline_options())


if __name__ == "__main__":
    listen = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, address: listen(server, f"127.0.0.1:{address.rpartition(':')[2]}")
    socket.getfqdn = lambda name="": "127.0.0.1"  # by which the workers are told to call back
    role, port = sys.argv[1], int(sys.argv[2])
    if role == "jobs":
        (server := LocalJobServicer(beam_job_type=JobOnTwoWorkers)).start_grpc_server(port)
    else:
        _, server = BeamFnExternalWorkerPoolServicer.start(use_process=True, port=port)
    threading.Event().wait()
