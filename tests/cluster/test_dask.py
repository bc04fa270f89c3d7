"""A Dask scheduler and two worker processes, which meet the launcher only on an S3 server."""

import json
import sys
from contextlib import ExitStack

import pytest

from tests.cluster.services import Service, free_ports
from tests.faults.mining import CHEAP, FRAMES, attempt, model_processes, shards, started, succeed, tables, wait_for

pytestmark = pytest.mark.cluster

QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def dask(s3, tmp_path_factory):
    folder, [port] = tmp_path_factory.mktemp("dask"), free_ports(1)
    program, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        scheduler = stack.enter_context(Service(folder, [*program, "scheduler", "--port", port, *QUIET], port))
        command = [*program, "worker", address, "--nthreads", 1, "--no-nanny", *QUIET]
        workers = [stack.enter_context(Service(folder / name, command)) for name in "ab"]
        scheduler.wait_until(lambda: all("Registered to" in worker.log() for worker in workers))
        yield ["--runner", "DaskRunner", "--dask_client_address", address], workers


@pytest.fixture(scope="module")
def first_job(dask, s3):
    return succeed("mine", s3 / "videos", "--out", s3 / "run", *CHEAP, *dask[0])


def test_dask_mines_the_local_runners_tracks_on_both_workers(dask, s3, first_job, expected):
    assert tables(f"{s3}/run") == expected
    assert f"Mining: {FRAMES} of {FRAMES} frames" in first_job
    assert [len(model_processes(worker.process)) for worker in dask[1]] == [1, 1]


def test_dask_loses_nothing_with_a_worker_and_the_other_keeps_its_models(dask, s3, first_job, expected):
    flags, (victim, survivor) = dask
    [stuck], loaded = model_processes(victim.process), model_processes(survivor.process)
    stuck.suspend()  # so that it dies with a shard in hand
    with started("mine", s3 / "videos", "--out", s3 / "again", *CHEAP, *flags) as process:
        wait_for(lambda: shards(f"{s3}/again", "done"), process)
        victim.stop()
        status, said = process.finish()
    assert status == 0, said
    assert tables(f"{s3}/again") == expected
    assert model_processes(survivor.process) == loaded


def test_dask_workers_get_a_local_model_through_the_run_and_report_that_it_is_broken(dask, s3, tmp_path):
    (tmp_path / "config.json").write_text("not JSON")
    (tmp_path / "model.safetensors").write_text("not tensors")
    status, said = attempt("mine", s3 / "videos", "--out", s3 / "broken", "--oracle", tmp_path, *CHEAP, *dask[0])
    assert status == 1 and "the job on DaskRunner failed: cannot load the model" in said, said
    assert "Traceback" not in said and str(tmp_path) not in said
    revision = json.loads((s3 / "broken/manifest.json").read_bytes())["models"]["oracle"]["revision"]
    assert (s3 / f"broken/work/models/{revision}/model.safetensors").read_bytes() == b"not tensors"
    assert not shards(f"{s3}/broken", "failed")
