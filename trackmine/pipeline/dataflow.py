"""What a job on Dataflow needs, checked before anything is rented."""

from argparse import Namespace
from typing import Any

from trackmine.errors import TrackmineError
from trackmine.files import Location

_GPU_OPTIONS = ("accelerator=", "beam:resources:accelerator:v1=", "worker_accelerator=")
_EXAMPLE_GPU = "--resource_hint 'accelerator=type:nvidia-l4;count:1;install-nvidia-driver'"
# Otherwise each core has a Python process, and each of those would put its own models on the one GPU.
_ONE_PROCESS = "no_use_multiple_sdk_containers"


def check_job(flags: Namespace, places: list[str], device: str) -> None:
    if local := [place for place in places if Location(place).is_local]:
        raise TrackmineError(f"Dataflow's workers cannot reach {local[0]}; copy it to gs:// and give that path")
    if not (flags.project and flags.region):
        raise TrackmineError("Dataflow needs --project and --region")
    if not (flags.sdk_container_image or flags.extra_packages or flags.setup_file):
        raise TrackmineError(
            "Dataflow's workers would lack trackmine; give --sdk_container_image, as scripts/dataflow.sh does"
        )
    if device.startswith("cuda") and not _asks_for_gpu(flags):
        raise TrackmineError(f"--device {device} needs workers with a GPU; add {_EXAMPLE_GPU}")


def job_options(flags: Namespace, work: Location, gpu: bool) -> dict[str, Any]:
    """What replaces the user's flags, for the job that mines or, without `gpu`, for the one that publishes."""
    options: dict[str, Any] = {}
    if not (flags.temp_location or flags.staging_location):  # Beam would make a bucket
        if not work.uri.startswith("gs://"):
            raise TrackmineError("Dataflow needs --temp_location gs://BUCKET/FOLDER when the run is not on gs://")
        options["temp_location"] = (work / "dataflow").uri
    if _asks_for_gpu(flags) and gpu:
        options["experiments"] = [*(flags.experiments or []), _ONE_PROCESS]
    elif _asks_for_gpu(flags):
        for name in ("resource_hints", "dataflow_service_options"):
            options[name] = [each for each in getattr(flags, name) or [] if not each.startswith(_GPU_OPTIONS)]
    return options


def _asks_for_gpu(flags: Namespace) -> bool:
    return any(each.startswith(_GPU_OPTIONS) for each in flags.resource_hints + (flags.dataflow_service_options or []))
