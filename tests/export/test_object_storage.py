import fsspec

import trackmine
from tests.runs import build_run


def test_a_run_that_is_not_on_a_disk_is_named_reported_and_exported(tmp_path):
    storage, bucket = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    storage.put(str(build_run(tmp_path).root), f"{bucket}/run", recursive=True)
    trackmine.name(f"{bucket}/run", "bin", cluster=0)
    assert b"bin" in trackmine.report(f"{bucket}/run", video_seconds=1).read_bytes()
    for form in ("coco", "yolo"):
        summary = trackmine.export(
            f"{bucket}/run", f"{bucket}/out", format=form, category="bin", complete=False, split="none"
        )
    assert len(storage.glob(f"{bucket}/out/**/*.jpg")) == summary.frames["train"] >= 6
    storage.rm(bucket, recursive=True)
