"""Several commands, or several releases, meet in one run."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

import trackmine
from tests.faults.mining import tables
from tests.runs import build_run, write_rows
from trackmine import buckets
from trackmine.cli.main import main
from trackmine.files import Location
from trackmine.schemas.manifest import FORMAT_VERSION
from trackmine.store import lease
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run


@pytest.fixture
def remote(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    yield Run(Location(f"memory://{tmp_path.name}"))
    fsspec.filesystem("memory").rm(tmp_path.name, recursive=True)


def contents(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def test_a_second_miner_is_refused(clip, expected, mined):
    with mining_lock(trackmine.open_run(mined)):
        for second in (lambda: trackmine.mine(clip, mined), lambda: trackmine.embed(mined)):
            with pytest.raises(trackmine.TrackmineError, match="another trackmine is mining"):
                second()
    assert tables(mined) == expected


def test_names_given_at_once_are_all_kept(tmp_path):
    run = build_run(tmp_path)
    tracks = run.table("tracks")["track_id"].to_pylist()[:6]
    with ThreadPoolExecutor(len(tracks)) as threads:
        list(threads.map(lambda track: trackmine.name(run, f"name of {track}", tracks=track), tracks))
    assert sorted(run.table("names")["track_id"].to_pylist()) == sorted(tracks)


def test_of_many_contenders_for_a_lease_no_two_hold_it(remote):
    leases = [lease.Lease(remote.work) for _ in range(8)]
    with ThreadPoolExecutor(len(leases)) as threads:
        holders = [each for each, won in zip(leases, threads.map(lease.Lease.acquire, leases), strict=True) if won]
    for holder in holders:
        holder.release()
    assert len(holders) <= 1
    with mining_lock(remote) as check:
        check()


def test_a_silent_holder_is_replaced_and_learns_of_it(remote, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 600)
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.1)
    with mining_lock(remote) as first:
        time.sleep(0.2)
        with mining_lock(remote) as second, pytest.raises(trackmine.TrackmineError, match="took over"):
            second()
            first()


def test_clusters_keep_no_track_that_mining_has_replaced(clip, mined):
    run = trackmine.open_run(mined)
    kept = run.table("tracks")["track_id"][0].as_py()
    facts = {"cluster": 0, "nearest_cluster": 0, "outlier_score": 0.5}
    write_rows(
        run, "clusters", "clusters", [{"track_id": name, "repeat_of": "gone"} | facts for name in (kept, "gone")]
    )
    trackmine.mine(clip, mined)
    assert run.query("SELECT track_id, repeat_of FROM clusters").to_pylist() == [{"track_id": kept, "repeat_of": None}]


@pytest.mark.parametrize(
    "command",
    [
        "mine CLIP --out RUN",
        "run CLIP --out RUN",
        "status RUN",
        "forget RUN street",
        "cluster RUN",
        "embed RUN",
        "report RUN",
        "review RUN",
        "query RUN SELECT(1)",
        "similar RUN CLIP",
        "evaluate clusters RUN",
        "name RUN bin --cluster 0",
        "export RUN --out OUT",
        "train RUN --out OUT",
    ],
)
def test_a_run_of_a_newer_format_is_refused_and_left_untouched(clip, mined, tmp_path, capsys, command):
    manifest = mined / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    before, paths = contents(tmp_path), {"CLIP": clip, "RUN": mined, "OUT": tmp_path / "out"}
    assert main([str(paths.get(word, word)) for word in command.split()]) == 1
    assert "upgrade trackmine" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("protocol", "module", "extra"), [("s3", "s3fs", "s3"), ("gs", "gcsfs.core", "gcs")])
def test_storage_without_its_extra_says_what_to_install(monkeypatch, protocol, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    buckets._gcs.cache_clear()
    with pytest.raises(trackmine.TrackmineError, match=rf"pip install '\.\[{extra}\]'"):
        trackmine.open_run(f"{protocol}://bucket/run")
