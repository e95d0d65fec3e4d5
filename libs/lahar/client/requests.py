"""Python values as the services' messages."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson

from lahar.api.errors import LaharError
from lahar.api.kinds import Kind, find_kind
from lahar.api.limits import MAX_OBJECT_BYTES
from lahar.client.errors import InvalidRequestError
from lahar.client.values import AgentPod, PlaceRequest, Task
from lahar.v1 import agent_pb2
from lahar.v1 import gateway_pb2 as pb

# Far more than a pod may be. A message over 4 MiB would end its stream, and all that is on it.
_LARGEST_PLACE_REQUEST = 2 * MAX_OBJECT_BYTES


@contextmanager
def encoding(what: str) -> Iterator[None]:
    """Protobuf's own complaints about a value do not say where it was."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"cannot send {what}: {error}") from None


def kind_named(word: str) -> Kind:
    try:
        return find_kind(word)
    except LaharError as error:
        raise InvalidRequestError(str(error)) from None


def strings(field: str, values: Sequence[str]) -> Sequence[str]:
    # A string is a sequence of strings too, of one letter each.
    if isinstance(values, str):
        raise InvalidRequestError(f"{field} must be a list of strings, not one string")
    return values


def task_message(task: Task) -> pb.Task:
    if not isinstance(task, Task):
        raise InvalidRequestError(
            f"each task is an argument of its own, not a {type(task).__name__}"
        )
    return pb.Task(
        name=task.name, replicas=task.replicas, min_available=task.min_available, **_fields_of(task)
    )


def manifest_message(obj: Mapping[str, Any], source: str) -> pb.Manifest:
    with encoding(source):
        text = _as_json(obj)
    # A file's name need not be valid UTF-8.
    return pb.Manifest(json=text, source=source.encode(errors="replace").decode())


def place_message(request: PlaceRequest, namespace: str) -> agent_pb2.PlaceRequest:
    """It always tells its pod apart, so that it is safe to send again."""
    pod, name, request_id = request.pod, request.name, request.request_id
    if name and request_id:
        raise InvalidRequestError("give a name or a request_id, not both")
    with encoding("the pod"):
        if isinstance(pod, AgentPod):
            typed = agent_pb2.AgentPod(
                queue=pod.queue, priority_class=pod.priority_class, **_fields_of(pod)
            )
            message = agent_pb2.PlaceRequest(namespace=namespace, pod=typed)
        elif isinstance(pod, Mapping):
            message = agent_pb2.PlaceRequest(namespace=namespace, manifest=_as_json(pod))
        else:
            kind = type(pod).__name__
            raise InvalidRequestError(f"a pod is an AgentPod or a manifest's dict, not a {kind}")
        if name:
            message.name = name
        elif request_id or not _is_named(pod):
            message.request_id = request_id or secrets.token_hex(16)
    if message.ByteSize() > _LARGEST_PLACE_REQUEST:
        raise InvalidRequestError(
            f"the pod is larger than the limit of {MAX_OBJECT_BYTES / 2**20:g} MiB an object"
        )
    return message


def _fields_of(pod: Task | AgentPod) -> dict[str, Any]:
    return {
        "image": pod.image,
        "command": strings("command", pod.command),
        "env": pod.env,
        "working_dir": pod.working_dir,
        "resources": {name: str(amount) for name, amount in dict(pod.resources).items()},
        "node_selector": pod.node_selector,
        "labels": pod.labels,
        "annotations": pod.annotations,
    }


def _is_named(pod: AgentPod | Mapping[str, Any]) -> bool:
    metadata = None if isinstance(pod, AgentPod) else pod.get("metadata")
    return isinstance(metadata, Mapping) and bool(metadata.get("name"))


def _as_json(obj: Mapping[str, Any]) -> str:
    return orjson.dumps(obj, default=dict).decode()
