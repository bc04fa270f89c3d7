"""The DETR job: `python -m trackmine.training JOB`."""

import sys

from trackmine.jobs.running import run_job

if __name__ == "__main__":
    sys.exit(run_job(sys.argv[1], "trackmine.training.detr_job"))
