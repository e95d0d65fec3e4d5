"""What a job's pods will be like, for explaining a wait before they are made."""

from lahar.api.objects import Json
from lahar.workloads import job_children


def sample_pods(job: Json) -> list[tuple[Json, int]]:
    """Each task's first pod, and its replicas."""
    samples = []
    for task in job["spec"]["tasks"]:
        pod = job_children.pod(job, task, 0)
        pod["metadata"]["uid"] = ""
        samples.append((pod, task["replicas"]))
    return samples
