"""Logs, which the API server fetches from the pod's kubelet."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus

from grpc import StatusCode

from lahar.api.errors import unknown
from lahar.api.kinds import POD
from lahar.api.objects import Json, key_of
from lahar.api.pods import ENDED_PHASES, node_of, phase_of
from lahar.kube.api import ApiError, KubeApi
from lahar.kube.paths import object_path
from lahar.runtime.guard import RpcError
from lahar.store.errors import UnavailableError
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.logs import pod_key_in
from lahar_gateway.on_kubernetes.log_position import LogPosition
from lahar_gateway.on_kubernetes.mirror import Mirror
from lahar_gateway.scope import not_found

_PAUSE = 0.5


async def stream_logs(
    request: pb.LogsRequest, kube: KubeApi, mirror: Mirror
) -> AsyncIterator[pb.LogsResponse]:
    """A followed log is opened again until its container has ended, as a quiet stream gets cut."""
    key = pod_key_in(request)
    if not (pod := await kube.get(object_path(POD, key))):
        raise not_found(POD, key)
    uid, name = pod["metadata"]["uid"], _container_name(pod, request.container)
    params = {"container": name, "timestamps": "true", "follow": str(request.follow).lower()}
    tail = {"tailLines": str(request.tail_lines)} if request.HasField("tail_lines") else {}
    position, has_started = LogPosition(), False
    while pod and pod["metadata"]["uid"] == uid:
        # Judged before reading, so that the last lines are not missed.
        is_last = not request.follow or _has_ended(pod, name)
        try:
            async for data in _read(pod, params | (position.resume() or tail), kube, mirror):
                if unseen := position.advance(data):
                    yield pb.LogsResponse(data=unseen)
            has_started = True
        except _NotStartedError:
            if is_last:
                raise
            tail = {}  # All that it will print comes after this call.
        except UnavailableError:
            if is_last:
                raise
        if is_last:
            return
        await asyncio.sleep(_PAUSE)
        pod = await kube.get(object_path(POD, key))
    if not (has_started or position.resume()):
        raise RpcError(StatusCode.NOT_FOUND, f"pod {key} was deleted before it started")


class _NotStartedError(RpcError):
    def __init__(self, message: str) -> None:
        super().__init__(StatusCode.FAILED_PRECONDITION, message)


async def _read(
    pod: Json, params: dict[str, str], kube: KubeApi, mirror: Mirror
) -> AsyncIterator[bytes]:
    key, node = key_of(pod), node_of(pod)
    try:
        async with kube.stream(f"{object_path(POD, key)}/log", params) as stream:
            async for data in stream.iter_any():
                yield data
    except ApiError as error:
        if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise
        if node and await mirror.is_simulated(node):
            message = f"pod {key} has no logs: its node {node} is simulated"
            raise RpcError(StatusCode.FAILED_PRECONDITION, message) from None
        if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
            raise _NotStartedError(str(error)) from None
        raise
    if not node:
        subject = f"container {params['container']} of pod {key}"
        raise _NotStartedError(f"{subject} has not started: the pod has not been placed on a node")


def _container_name(pod: Json, asked: str) -> str:
    groups = ("containers", "initContainers", "ephemeralContainers")
    names: list[str] = [each["name"] for group in groups for each in pod["spec"].get(group, ())]
    if asked and asked not in names:
        raise RpcError(StatusCode.NOT_FOUND, unknown("container", asked, names))
    return asked or names[0]


def _has_ended(pod: Json, name: str) -> bool:
    """For good: a container that will be restarted has not."""
    if phase_of(pod) in ENDED_PHASES:
        return True
    policy = pod["spec"]["restartPolicy"]
    for group in ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"):
        for status in pod["status"].get(group, ()):
            if status["name"] == name and (end := status.get("state", {}).get("terminated")):
                runs_once = policy == "OnFailure" or group != "containerStatuses"
                return policy == "Never" or (runs_once and not end["exitCode"])
    return False
