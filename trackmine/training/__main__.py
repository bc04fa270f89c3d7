"""The DETR job: `python -m trackmine.training JOB`."""

import sys

from trackmine.training.runtime.running import run_job

if __name__ == "__main__":
    sys.exit(run_job(sys.argv[1], "trackmine.detectors.detr.job"))
