"""The jobs that a run's commands have submitted to a service, which may outlive the command."""

from datetime import datetime

from pydantic import BaseModel

from trackmine.files import Location

_FOLDER = "jobs"


class ClusterJob(BaseModel):
    service: str
    id: str
    console: str
    """The address of its page."""
    submitted: datetime

    def __str__(self) -> str:
        return f"{self.service} job {self.id}, submitted {self.submitted:%Y-%m-%d %H:%M %Z}: {self.console}"


def record_job(work: Location, job: ClusterJob) -> None:
    (work / _FOLDER / f"{job.submitted:%Y%m%dT%H%M%S%f}.json").write_bytes(job.model_dump_json().encode())


def latest_jobs(work: Location, count: int = 5) -> list[ClusterJob]:
    """Read the last jobs from a run's working folder, oldest first."""
    names = [name for name in (work / _FOLDER).names() if name.endswith(".json")]
    return [ClusterJob.model_validate_json((work / _FOLDER / name).read_bytes()) for name in names[-count:]]
