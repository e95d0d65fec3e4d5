"""Plain facts about a job."""

import re
from collections.abc import Iterable
from enum import StrEnum

from lahar.api.kinds import JOB, KINDS
from lahar.api.objects import Json, controller_of


class JobPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    # Only Volcano's policies and commands lead to these. Lahar meets them in jobs that it adopts.
    ABORTING = "Aborting"
    ABORTED = "Aborted"
    COMPLETING = "Completing"
    RESTARTING = "Restarting"
    TERMINATING = "Terminating"
    TERMINATED = "Terminated"


FINAL_PHASES = frozenset({JobPhase.COMPLETED, JobPhase.FAILED, JobPhase.TERMINATED})
# In these a job keeps no pod running.
STOPPED_PHASES = FINAL_PHASES | {JobPhase.ABORTED}
STOPPING_PHASES = frozenset({JobPhase.ABORTING, JobPhase.COMPLETING, JobPhase.TERMINATING})

SVC_FLAGS = ("publish-not-ready-addresses", "disable-network-policy")
# As Go's flag package reads a boolean.
_SVC_FLAG = re.compile(rf"--?({'|'.join(SVC_FLAGS)})(?:=(?i:1|t|true|(0|f|false)))?")


def job_phase(job: Json) -> str:
    return job.get("status", {}).get("state", {}).get("phase") or JobPhase.PENDING


def job_of(obj: Json) -> Json | None:
    """The reference to the Job that controls the object, if one does."""
    owner = controller_of(obj)
    is_job = owner and (owner["apiVersion"], owner["kind"]) == (KINDS[JOB].api_version, JOB)
    return owner if is_job else None


def pod_group_name(job: Json) -> str:
    return f"{job['metadata']['name']}-{job['metadata']['uid']}"


def pod_name(job_name: str, task_name: str, index: int) -> str:
    return f"{job_name}-{task_name}-{index}"


def svc_flags(arguments: Iterable[str]) -> tuple[set[str], list[str]]:
    """The svc plugin's flags that are on, and the arguments that are none of its flags."""
    is_on, strange = {}, []
    for argument in arguments:
        if match := _SVC_FLAG.fullmatch(argument):
            is_on[match[1]] = not match[2]
        else:
            strange.append(argument)
    return set(filter(is_on.get, is_on)), strange
