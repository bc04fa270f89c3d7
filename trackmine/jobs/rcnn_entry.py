"""The script that detectron2's interpreter runs: `train JOB`, or `detect MODEL DEVICE PRECISION`."""

import importlib.util
import sys
import warnings
from pathlib import Path


def _import_trackmine() -> None:
    """By its own folder alone. The folder above may hold another Python's numpy and torch."""
    spec = importlib.util.spec_from_file_location("trackmine", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["trackmine"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["trackmine"])


def _main(task: str, *arguments: str) -> int:
    from trackmine.jobs.running import run_job

    if task == "train":
        return run_job(arguments[0], "trackmine.jobs.rcnn_job")
    from trackmine.jobs.rcnn_serving import serve

    return serve(*arguments)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "torch.meshgrid")  # from detectron2's anchors
    _import_trackmine()
    sys.exit(_main(*sys.argv[1:]))
