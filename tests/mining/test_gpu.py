import pytest

import trackmine
from tests.recordings import write_images
from trackmine.inference.engine import devices


@pytest.mark.skipif(devices("auto") == ["cpu"], reason="no GPU")
def test_a_gpu_mines_the_classes_that_a_cpu_does(street, tmp_path):
    folder = write_images(tmp_path / "frames", street[190:240:2])
    runs = [trackmine.mine(folder, tmp_path / device, device=device).run for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (run.query("SELECT DISTINCT label FROM tracks WHERE frame_count > 10 ORDER BY 1") for run in runs)
    assert on_gpu == on_cpu
