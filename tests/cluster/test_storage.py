"""What is particular to buckets, on SeaweedFS's S3 server and on an emulator of Google Cloud Storage."""

import time

import numpy as np
import pytest

import trackmine
from tests.faults.mining import CHEAP, attempt, shards, started, tables, wait_for
from tests.recordings import panning, write_images, write_kitti_drive, write_video
from trackmine.inference.weights import fetch_weights
from trackmine.schemas.settings.sources import SourceSettings
from trackmine.sources.discover import find_sequences
from trackmine.sources.read import read_sequence, read_span
from trackmine.sources.spans import plan_spans
from trackmine.store.lock import mining_lock
from trackmine.store.run import Run

pytestmark = pytest.mark.cluster


def test_recordings_in_a_bucket_are_those_on_a_disk(bucket, tmp_path):
    write_kitti_drive(tmp_path / "2011_09_26", count=3)
    write_images(tmp_path / "stills [1]", panning(3))
    for file in tmp_path.rglob("*.*"):
        (bucket / "recordings" / str(file.relative_to(tmp_path))).write_bytes(file.read_bytes())
    local, remote = (find_sequences([str(root)], SourceSettings())[0] for root in (tmp_path, bucket / "recordings"))
    assert [each.fingerprint for each in remote] == [each.fingerprint for each in local]
    assert [[frame.number for frame in read_sequence(each)] for each in remote] == [[0, 1, 2]] * 2


def test_a_model_in_a_bucket_is_the_same_model_until_it_changes(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKMINE_CACHE", str(tmp_path / "cache"))
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text(name)
        (bucket / "weights" / name).write_bytes(name.encode())
    revision = fetch_weights(str(tmp_path)).version.revision
    assert fetch_weights(f"{bucket}/weights", revision).version.id == f"{bucket}/weights"
    (bucket / "weights/model.safetensors").write_bytes(b"other tensors")
    with pytest.raises(trackmine.TrackmineError, match="has changed"):
        fetch_weights(f"{bucket}/weights", revision)


def test_a_bucket_admits_one_miner(bucket):
    contested = Run(bucket / "contested")
    with mining_lock(contested) as check:
        with pytest.raises(trackmine.TrackmineError, match="another trackmine is mining"), mining_lock(contested):
            pass
        check()
    with mining_lock(contested):
        pass


def test_s3_listing_goes_on_past_its_first_page(s3):
    names = [f"{number:04}" for number in range(1010)]
    s3.filesystem.pipe({(s3 / "paged/work/done" / name).path: b"" for name in names}, batch_size=32)
    assert shards(f"{s3}/paged", "done") == set(names)


def test_a_shard_reads_only_its_part_of_a_long_video(bucket, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (180, 240, 3), np.uint8)
    video = write_video(tmp_path / "long.mov", [noise] * 480, codec="rawvideo", pixels="rgb24")
    (bucket / "long.mov").write_bytes(video.read_bytes())
    [sequence], _ = find_sequences([f"{bucket}/long.mov"], SourceSettings())
    with (bucket / "long.mov").open() as handle:
        fetched, fetch = [], type(handle)._fetch_range
    monkeypatch.setattr(type(handle), "_fetch_range", lambda file, a, b: fetched.append(b - a) or fetch(file, a, b))
    assert len(list(read_span(sequence, plan_spans(sequence, 1, 0)[30]))) == 10
    assert 10 * noise.nbytes <= sum(fetched) < video.stat().st_size / 5


def test_s3_with_the_wrong_credentials_says_so(s3):
    status, said = attempt("status", s3 / "run", env={"AWS_SECRET_ACCESS_KEY": "mistyped"})
    assert status == 1 and "check your AWS credentials" in said and "Traceback" not in said, said


def test_s3_server_that_stops_for_a_while_costs_the_local_runner_only_time(seaweedfs, s3, expected):
    with started("mine", s3 / "videos", "--out", s3 / "stopped", "--workers", 1, *CHEAP) as process:
        wait_for(lambda: shards(f"{s3}/stopped", "done"), process)
        seaweedfs.stop()
        impatient = attempt("status", s3 / "stopped", env={"TRACKMINE_STORAGE_SECONDS": "1"})
        time.sleep(10)
        seaweedfs.start()
        status, said = process.finish()
    assert status == 0 and "does not answer" in said, said
    assert tables(f"{s3}/stopped") == expected
    assert impatient[0] == 1 and "has not answered for 1 s" in impatient[1] and "Traceback" not in impatient[1]
