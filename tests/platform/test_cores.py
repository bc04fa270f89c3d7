"""A container's limits, laid out as Linux shows them."""

import os

import pytest

from trackmine import cores

GB = 10**9
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "250000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": str(3 * GB),
    "memory/memory.stat": f"total_cache {2 * GB}\ntotal_rss {GB}",
}
VERSION_2 = {"cpu.max": "250000 100000", "memory.max": str(3 * GB), "memory.stat": f"anon {GB}\nfile {2 * GB}"}
UNLIMITED = {"cpu.max": "max 100000", "memory.max": "max", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}
JOB = {f"job/{name}": text for name, text in VERSION_2.items()} | {"job/step/cpu.max": "max 100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        pytest.param("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/", VERSION_1, (3, 2 * GB), id="version 1"),
        pytest.param("0::/", VERSION_2, (3, 2 * GB), id="version 2"),
        pytest.param("0::/job/step", JOB, (3, 2 * GB), id="a step of a scheduler's job"),
        pytest.param("1:cpu:/\n0::/", UNLIMITED, (64, 500 * GB), id="no limit"),
        pytest.param(None, {}, (64, 500 * GB), id="macOS"),
    ],
)
def test_cores_and_memory_stay_within_the_limits(membership, files, expected, tmp_path, monkeypatch):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    host = cores.psutil.virtual_memory()._replace(available=500 * GB)
    monkeypatch.setattr(cores.psutil, "virtual_memory", lambda: host)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    assert (cores.usable_cores(), cores.usable_memory()) == expected
