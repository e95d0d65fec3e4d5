"""From a SubmitJobRequest to a Job, and from the Job's field paths back to the request's."""

import re

from lahar.api.decoding.bounds import TOO_LARGE
from lahar.api.errors import InvalidError, Problem
from lahar.api.kinds import JOB, KINDS
from lahar.api.limits import MAX_OBJECT_BYTES
from lahar.api.names import DEFAULT_QUEUE, REQUEST_DIGEST
from lahar.api.objects import DEFAULT_NAMESPACE, Json
from lahar.api.typed_pods import digest_of, metadata_of, spec_of, those_set
from lahar.v1 import gateway_pb2 as pb

_RENAMED = {
    "minAvailable": "min_available",
    "priorityClassName": "priority_class",
    "workingDir": "working_dir",
    "nodeSelector": "node_selector",
}
_ONLY_IN_MANIFESTS = re.compile(
    r"^(?:spec|metadata)\.|(?<=\]\.)template\.(?:metadata|spec(?:\.containers\[0\])?)\."
    r"|(?<=\.resources)\.(?:requests|limits)"
)
_FIELD = re.compile(rf"(?<![^.])(?:{'|'.join(_RENAMED)})\b")
_VARIABLE = re.compile(r"tasks\[([0-9]+)\]\.env\[([0-9]+)\]\.\w+")


def job_of(request: pb.SubmitJobRequest) -> Json:
    """The job, annotated with a digest that only a repeat of the same request shares."""
    if request.ByteSize() > MAX_OBJECT_BYTES:
        raise InvalidError([Problem("", f"the job is {TOO_LARGE}")])
    if not (request.name or request.request_id):
        raise InvalidError([Problem("name", "is required, or a request_id to derive it from")])
    spec: Json = {
        "queue": request.queue or DEFAULT_QUEUE,
        "tasks": [_task_of(task) for task in request.tasks],
    }
    if request.HasField("min_available"):
        spec["minAvailable"] = request.min_available
    if request.priority_class:
        spec["priorityClassName"] = request.priority_class
    if request.plugins:
        spec["plugins"] = {name: [] for name in request.plugins}
    metadata = {
        "namespace": request.namespace or DEFAULT_NAMESPACE,
        "name": request.name or f"job-{digest_of(request.request_id)[:16]}",
        **metadata_of(request),
    }
    digest = digest_of([request.request_id, metadata, spec])
    metadata["annotations"] = {**request.annotations, REQUEST_DIGEST: digest}
    return {"apiVersion": KINDS[JOB].api_version, "kind": JOB, "metadata": metadata, "spec": spec}


def request_path(path: str, request: pb.SubmitJobRequest) -> str:
    """As `spec.tasks[0].template.spec.containers[0].workingDir` becomes `tasks[0].working_dir`."""
    path = _FIELD.sub(lambda field: _RENAMED[field[0]], _ONLY_IN_MANIFESTS.sub("", path))
    if variable := _VARIABLE.fullmatch(path):
        name = sorted(request.tasks[int(variable[1])].env)[int(variable[2])]
        return f"tasks[{variable[1]}].env[{name}]"
    return path


def _task_of(task: pb.Task) -> Json:
    template = those_set(metadata=metadata_of(task), spec=spec_of(task))
    result = those_set(name=task.name, template=template)
    result["replicas"] = task.replicas if task.HasField("replicas") else 1
    if task.HasField("min_available"):
        result["minAvailable"] = task.min_available
    return result
