"""The Runner service: the logs of local pods."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import closing

from grpc import StatusCode

from lahar.api.errors import LaharError, shorten, unknown
from lahar.api.kinds import KINDS, NODE, POD
from lahar.api.nodes import is_local
from lahar.api.objects import Json, key_of
from lahar.api.pods import ENDED_PHASES, node_of, phase_of
from lahar.runtime.guard import Context, RpcError
from lahar.store.snapshot import Snapshot
from lahar.v1.gateway_pb2 import LogsRequest, LogsResponse
from lahar.v1.runner_pb2_grpc import RunnerServicer
from lahar_node_runner.local.folders import NodeFolder
from lahar_node_runner.local.log_reader import LogReader
from lahar_node_runner.local.shim import RUN_FILE
from lahar_node_runner.rules.spec import all_containers


class LogsServicer(RunnerServicer):
    """It reads only the store and the disk, so it answers whether or not this process leads."""

    def __init__(self, snapshot: Snapshot, folder: NodeFolder) -> None:
        self._snapshot = snapshot
        self._folder = folder

    async def Logs(self, request: LogsRequest, context: Context) -> AsyncIterator[LogsResponse]:
        if request.tail_lines < 0:
            raise LaharError("tail_lines must not be negative")
        key = KINDS[POD].key(request.namespace, request.pod)
        pod = await self._snapshot.get(POD, key)
        if not pod:
            raise RpcError(StatusCode.NOT_FOUND, f"pod {shorten(key)} does not exist")
        name = _container_name(pod, request.container)
        folder = self._folder.pod(pod["metadata"]["uid"]).container(name)

        pauses = _pauses()
        tail = request.tail_lines if request.HasField("tail_lines") else None
        while not (folder / RUN_FILE).exists():
            await self._require_local(pod)
            if not request.follow or _has_ended(pod, name):
                raise RpcError(StatusCode.FAILED_PRECONDITION, _why_not_started(pod, name))
            tail = None  # All that it will print comes after this call.
            await asyncio.sleep(next(pauses))
            if not (pod := await self._latest(pod)):
                raise RpcError(StatusCode.NOT_FOUND, f"pod {key} was deleted before it started")

        pauses = _pauses()
        reader = await asyncio.to_thread(LogReader, folder, tail, follow=request.follow)
        with closing(reader):
            while True:
                # Judged before reading, so that the last lines are not missed.
                is_over = not request.follow or not pod or _has_ended(pod, name)
                while data := reader.read():
                    yield LogsResponse(data=data)
                    pauses = _pauses()
                if is_over or not pod:
                    return
                await asyncio.sleep(next(pauses))
                pod = await self._latest(pod)

    async def _latest(self, pod: Json) -> Json | None:
        """The same pod, and not another that has taken its name."""
        latest = await self._snapshot.get(POD, key_of(pod))
        return latest if latest and latest["metadata"]["uid"] == pod["metadata"]["uid"] else None

    async def _require_local(self, pod: Json) -> None:
        node = await self._snapshot.get(NODE, node_of(pod))
        if node and not is_local(node):
            message = f"pod {key_of(pod)} has no logs: its node {node_of(pod)} is simulated"
            raise RpcError(StatusCode.FAILED_PRECONDITION, message)


def _pauses() -> Iterator[float]:
    """A log that has just moved is likely to move again; a quiet one is looked at seldom."""
    pause = 0.05
    while True:
        yield pause
        pause = min(1.2 * pause, 1.0)


def _container_name(pod: Json, asked: str) -> str:
    names = [each["name"] for each in all_containers(pod["spec"])]
    if asked and asked not in names:
        raise RpcError(StatusCode.NOT_FOUND, unknown("container", asked, names))
    return asked or pod["spec"]["containers"][0]["name"]


def _state(pod: Json, name: str) -> Json:
    status = pod.get("status", {})
    statuses = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return next((each["state"] for each in statuses if each["name"] == name), {})


def _has_ended(pod: Json, name: str) -> bool:
    return phase_of(pod) in ENDED_PHASES or "terminated" in _state(pod, name)


def _why_not_started(pod: Json, name: str) -> str:
    waiting = _state(pod, name).get("waiting", {})
    cause = waiting.get("message") or pod.get("status", {}).get("message") or waiting.get("reason")
    if not node_of(pod):
        cause = "the pod has not been placed on a node"
    subject = f"container {name} of pod {key_of(pod)}"
    return f"{subject} has not started: {cause or 'its node has yet to take it up'}"
