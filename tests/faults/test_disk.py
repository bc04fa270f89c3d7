"""A real file system fills up."""

import os
import shutil
import subprocess
import time

import pytest

import trackmine
from tests.faults.mining import attempt, read_every_file, tables

# In a mount namespace of its own: copy the run to a small disk, leave it a little room, and copy it back afterwards.
ON_A_SMALL_DISK = """
    run=$1 disk=$2 room=$3; shift 3
    mount -t tmpfs -o size=4m none "$disk" && cp -a "$run" "$disk/run" || exit 9
    head -c "$room" /dev/zero >"$disk/room"; cat /dev/zero >"$disk/ballast" 2>/dev/null; rm "$disk/room"
    "$@"; status=$?
    rm -r "$run" && cp -a "$disk/run" "$run" && exit $status
"""


@pytest.mark.parametrize("stage", ["publishing", pytest.param("mining", marks=pytest.mark.cluster)])
def test_local_full_disk_stops_the_job_and_loses_nothing(clip, expected, mined, tmp_path, stage):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this machine gives no mount namespace")
    shutil.rmtree(mined / "work/published")
    for file in mined.glob("*/*.parquet"):
        file.unlink() if file.name != "empty.parquet" else None
    if stage == "mining":
        shard = max((mined / "work/results").iterdir(), key=lambda file: file.stat().st_size).name
        (mined / "work/done" / shard).unlink()
    (disk := tmp_path / "disk").mkdir()
    prefix = ["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, "sh", mined, disk, 16384]
    status, said = attempt("mine", clip, "--out", disk / "run", prefix=prefix)
    assert status == 1 and "No space left on device" in said and "Traceback" not in said, said
    assert "the same command carries on" in said
    read_every_file(mined)
    assert not list((mined / "work/staging").iterdir())
    assert not trackmine.mine(clip, mined).problems
    assert tables(mined) == expected


def test_the_drafts_of_a_killed_command_are_swept_and_a_living_ones_are_not(clip, mined):
    old, fresh, users = (mined / "work/staging" / name for name in (".a.staging", ".b.staging", "notes.txt"))
    for file in (old, fresh, users):
        file.touch()
    for file in (old, users):
        os.utime(file, (time.time() - 7200,) * 2)
    trackmine.mine(clip, mined)
    assert set(old.parent.iterdir()) == {fresh, users}
