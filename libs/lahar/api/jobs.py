"""Plain facts about a job."""

from enum import StrEnum

from lahar.api.objects import Json


class JobPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"


FINAL_PHASES = frozenset({JobPhase.COMPLETED, JobPhase.FAILED})


def job_phase(job: Json) -> str:
    return job.get("status", {}).get("state", {}).get("phase") or JobPhase.PENDING


def pod_group_name(job: Json) -> str:
    return f"{job['metadata']['name']}-{job['metadata']['uid']}"


def pod_name(job_name: str, task_name: str, index: int) -> str:
    return f"{job_name}-{task_name}-{index}"
