"""Show how mining's throughput follows the cores, with one stand-in for a GPU, whose calls have a fixed latency.

    python scripts/benchmark_gpu_sharing.py INPUT [--latency SECONDS] [--cores N ...] [OPTIONS OF MINE]

Decoding, flow, stereo, prompts and tracking are real. The rate is taken from the first progress to the last, so it
leaves out start-up. Give the input several shards for each core.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

STAND_IN = Path(__file__).with_name("gpu_stand_in")


def measure(words: list[str], cores: int, environment: dict[str, str]) -> dict[str, float]:
    """Mine on so many cores. Give the frames, the seconds of mining, and the CPU seconds of each kind of process."""
    import trackmine

    def confine() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        command = [sys.executable, "-m", "trackmine", "mine", *words, "--out", run]
        process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, preexec_fn=confine)
        first, last = {}, {}
        while process.poll() is None:
            if (run / "manifest.json").exists():  # the models have loaded
                last |= _cpu_seconds(process)
                first = first or dict(last)
            time.sleep(0.1)
        if process.returncode:
            raise SystemExit(f"failed: {command}")
        ended = max(file.stat().st_mtime for file in (run / "work/done").iterdir())
        found = {"frames": trackmine.status(run).statistics.frames, "child": 0.0, "gpu_sharing": 0.0}
        for (kind, pid), seconds in last.items():
            found[kind] += seconds - first.get((kind, pid), 0)
        return found | {"seconds": ended - (run / "manifest.json").stat().st_mtime}


def _cpu_seconds(launcher: psutil.Process) -> dict[tuple[str, int], float]:
    found = {}
    with suppress(psutil.Error):
        for process in launcher.children(recursive=True):
            for kind in ("child", "gpu_sharing"):
                if f"trackmine.workers.{kind}" in process.cmdline():
                    found[kind, process.pid] = sum(process.cpu_times()[:2])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--latency", type=float, default=0.03, help="Of each call to the stand-in. Default: 0.03.")
    parser.add_argument("--cores", type=int, nargs="+", help="Default: 1, 2, 4 and so on, up to all.")
    arguments, words = parser.parse_known_args()
    counts = arguments.cores or [2**power for power in range(len(os.sched_getaffinity(0)).bit_length())]
    with tempfile.TemporaryDirectory() as answers:
        path = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("PYTHONPATH")]))
        stand_in = {"STAND_IN_GPUS": "1", "STAND_IN_LATENCY": str(arguments.latency), "STAND_IN_ANSWERS": answers}
        environment = os.environ | stand_in | {"PYTHONPATH": path}
        measure([*words, "--sample", "0.000001"], 1, environment)  # gives the stand-in its answers
        print("| cores | frames a second | CPU ms a frame: workers | GPU server |\n|---|---|---|---|")
        for cores in counts:
            found = measure(words, cores, environment)
            workers, server = (1000 * found[kind] / found["frames"] for kind in ("child", "gpu_sharing"))
            print(f"| {cores} | {found['frames'] / found['seconds']:.1f} | {workers:.0f} | {server:.1f} |", flush=True)


if __name__ == "__main__":
    main()
