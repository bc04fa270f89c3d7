"""The path that Flink and Spark take: a job service, and an external pool that starts a process for each worker."""

import os
import sys
from pathlib import Path

import pytest

from tests.cluster.services import Service, free_ports
from tests.faults.mining import CHEAP, FRAMES, model_processes, started, tables, wait_for
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.pipeline.graphs import publishing_graph
from trackmine.pipeline.runners import Runner
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.store.run import Run
from trackmine.store.work import Work

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def portable(s3, tmp_path_factory):
    folder, (jobs, workers) = tmp_path_factory.mktemp("portable"), free_ports(2)
    program = [sys.executable, "-P", Path(__file__).with_name("beam_servers.py")]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # the pool runs `python`
    with (
        Service(folder / "jobs", [*program, "jobs", jobs], jobs),
        Service(folder / "workers", [*program, "workers", workers], workers, path) as pool,
    ):
        flags = ["--runner=PortableRunner", f"--job_endpoint=127.0.0.1:{jobs}", "--environment_type=EXTERNAL"]
        yield [*flags, f"--environment_config=127.0.0.1:{workers}"], pool


def test_portable_job_service_mines_the_local_runners_tracks_in_two_processes(portable, s3, expected):
    flags, pool = portable
    with started("mine", s3 / "videos", "--out", s3 / "run", *CHEAP, *flags) as process:
        wait_for(lambda: len({each.ppid() for each in model_processes(pool.process)}) == 2, process)
        assert not model_processes(process)
        status, said = process.finish()
    assert status == 0 and f"Mining: {FRAMES} of {FRAMES} frames" in said, said
    assert tables(f"{s3}/run") == expected


def test_portable_job_service_reports_a_worker_that_cannot_see_the_run(portable, tmp_path):
    work = Work(Run(Location.of(tmp_path / "on-another-machine")))
    with pytest.raises(TrackmineError, match=r"^the job on PortableRunner failed: a worker cannot see") as raised:
        Runner(portable[0], work.run.work).run(
            lambda pipeline: publishing_graph(pipeline, [("sequence", "key")], MiningSettings(), work), 1
        )
    assert "Traceback" not in str(raised.value)
