import threading

import pytest

import trackmine
from tests.recordings import write_images
from trackmine.inference.engine import devices
from trackmine.mining.prefetch import prefetch


def test_prefetching_keeps_the_order_works_elsewhere_and_passes_on_errors():
    def items():
        yield from ((index, threading.get_ident()) for index in range(100))
        raise OSError("the disk is gone")

    seen = []
    with pytest.raises(OSError, match="disk is gone"):
        seen.extend(prefetch(items()))
    assert [index for index, _ in seen] == list(range(100))
    assert threading.get_ident() not in {thread for _, thread in seen}


@pytest.mark.skipif(devices("auto") == ["cpu"], reason="no GPU")
def test_a_gpu_mines_the_classes_that_a_processor_does(street, tmp_path):
    folder = write_images(tmp_path / "frames", street[190:240:2])
    runs = [trackmine.mine(folder, tmp_path / device, device=device).run for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (run.query("SELECT DISTINCT label FROM tracks WHERE frame_count > 10 ORDER BY 1") for run in runs)
    assert on_gpu == on_cpu
