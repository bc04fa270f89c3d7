"""Jobs on Dataflow: what they need, checked before anything is rented, and what the service says of them."""

import logging
import re
from argparse import Namespace
from datetime import UTC, datetime
from typing import Any

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.store.cluster_jobs import ClusterJob, record_job

_HINTS = ("accelerator=", "beam:resources:accelerator:v1=")
_GPU_OPTIONS = (*_HINTS, "worker_accelerator=")
_OPTION_LISTS = ("resource_hints", "dataflow_service_options", "experiments")
_EXAMPLE_GPU = "--dataflow_service_options 'worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:latest'"
_GPU_MACHINES = re.compile(r"[ag]\d\w*-")  # these families come with GPUs, which are billed whether used or not
_CPU_MACHINE = "n2-standard-4"
# Otherwise each core has a container, and containers cannot share the process that holds the models on the GPU.
_ONE_CONTAINER = "no_use_multiple_sdk_containers"

_log = logging.getLogger(__name__)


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
    """Give what replaces the user's flags, for a job that runs models or, without `gpu`, for one that does not."""
    options: dict[str, Any] = {}
    if not (flags.temp_location or flags.staging_location):  # Beam would make a bucket
        if not work.uri.startswith("gs://"):
            raise TrackmineError("Dataflow needs --temp_location gs://BUCKET/FOLDER when the run is not on gs://")
        options["temp_location"] = (work / "dataflow").uri
    for name in _OPTION_LISTS:
        given = getattr(flags, name) or []
        options[name] = [each for each in given if not each.startswith(_GPU_OPTIONS)]
        options[name] += [_completed(each, flags) for each in given if gpu and each.startswith(_GPU_OPTIONS)]
    if gpu and _asks_for_gpu(flags):
        options["experiments"].append(_ONE_CONTAINER)
    if not gpu and _GPU_MACHINES.match(flags.machine_type or ""):
        options["machine_type"] = _CPU_MACHINE
    return options


def announce(job_id: str, flags: Namespace, work: Location) -> None:
    """Print a submitted job's id and address, and record them in the run."""
    console = f"https://console.cloud.google.com/dataflow/jobs/{flags.region}/{job_id}?project={flags.project}"
    job = ClusterJob(service="Dataflow", id=job_id, console=console, submitted=datetime.now(UTC))
    _log.info("%s", job)
    record_job(work, job)


def relay_messages() -> None:
    """Show the job's states and the service's messages, and Beam's warnings, among trackmine's own notes."""
    beam_log = logging.getLogger("apache_beam")
    beam_log.handlers, beam_log.propagate = [_Relay()], False
    beam_log.setLevel(logging.WARNING)
    logging.getLogger("apache_beam.runners.dataflow.dataflow_runner").setLevel(logging.INFO)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = record.getMessage().strip().splitlines()
        is_traceback = any("Traceback (most recent call last)" in line for line in lines)  # the console has all of it
        _log.log(record.levelno, "Dataflow: %s", lines[-1] if is_traceback else " ".join(lines))


def _completed(accelerator: str, flags: Namespace) -> str:
    """Ask for a driver as new as torch's CUDA needs. A resource hint overrides --machine_type, so it must hold it."""
    accelerator = re.sub(r"install-nvidia-driver(?!:)", "install-nvidia-driver:latest", accelerator)
    if accelerator.startswith(_HINTS) and flags.machine_type and "machine_type:" not in accelerator:
        return accelerator.replace(";install-nvidia", f";machine_type:{flags.machine_type};install-nvidia")
    return accelerator


def _asks_for_gpu(flags: Namespace) -> bool:
    return any(each.startswith(_GPU_OPTIONS) for name in _OPTION_LISTS for each in getattr(flags, name) or [])
