"""The path that Flink and Spark take: a job service, and an external worker pool on each of two machines."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from apache_beam.portability.api import beam_job_api_pb2 as jobs_api
from apache_beam.portability.api import beam_job_api_pb2_grpc as jobs_grpc

from tests.cluster.services import Service, WorkerMachine, free_ports
from tests.faults.mining import CHEAP, FRAMES, attempt, started, succeed, tables, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def portable(s3, tmp_path_factory):
    folder, (jobs, *ports) = tmp_path_factory.mktemp("portable"), free_ports(3)
    program = [sys.executable, "-P", Path(__file__).with_name("beam_servers.py")]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # a pool runs `python`
    with ExitStack() as stack:
        stack.enter_context(Service(folder / "jobs", [*program, "jobs", jobs, *ports], jobs))
        pools = [WorkerMachine(folder / str(port), [*program, "workers", port], port, path) for port in ports]
        flags = ["--runner=PortableRunner", f"--job_endpoint=127.0.0.1:{jobs}", "--environment_type=EXTERNAL"]
        yield [*flags, f"--environment_config=127.0.0.1:{ports[0]}"], list(map(stack.enter_context, pools)), jobs


def test_portable_job_service_mines_the_local_runners_tracks_on_two_machines(portable, s3, expected):
    flags, pools, _ = portable
    said = succeed("mine", s3 / "videos", "--out", s3 / "portable", *CHEAP, *flags)
    assert f"Mining: {FRAMES} of {FRAMES} frames" in said
    assert tables(f"{s3}/portable") == expected
    for pool in pools:
        assert pool.loads().count("DetrGraph") == 1


def test_portable_slots_mine_at_once_even_when_they_share_a_process(portable, s3, expected):
    flags, pools, _ = portable
    before = [pool.loads().count("DetrGraph") for pool in pools]
    succeed("mine", s3 / "videos", "--out", s3 / "slots", *CHEAP, *flags, "--sdk_worker_parallelism=1")
    assert tables(f"{s3}/slots") == expected
    # A second child is started only for a shard that comes while the first is busy.
    assert sorted(pool.loads().count("DetrGraph") - count for pool, count in zip(pools, before, strict=True)) == [0, 2]


def test_portable_job_service_reports_a_worker_that_cannot_see_the_run(portable, clip, tmp_path):
    status, said = attempt("mine", clip, "--out", tmp_path, *CHEAP, *portable[0])
    assert status == 1 and "the job on PortableRunner failed: a worker cannot see" in said, said
    assert "Traceback" not in said


def test_portable_job_is_cancelled_by_ctrl_c(portable, s3):
    flags, _, port = portable
    with (
        grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
        started("mine", s3 / "videos", "--out", s3 / "interrupted", *CHEAP, *flags) as launcher,
    ):

        def states():
            return [job.state for job in jobs_grpc.JobServiceStub(channel).GetJobs(jobs_api.GetJobsRequest()).job_info]

        wait_for(lambda: jobs_api.JobState.RUNNING in states(), launcher)
        launcher.send_signal(signal.SIGINT)
        status, said = launcher.finish()
        assert jobs_api.JobState.CANCELLED in states()
    assert status == 130 and "Traceback" not in said, said
