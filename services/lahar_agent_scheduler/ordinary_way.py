"""For a request that cannot be placed at once: store its pod, and wait until that has a node.

The pod carries its deadline, so it is withdrawn even if this worker dies.
"""

import time
from datetime import UTC, datetime

import grpc
import orjson

from lahar.api.names import PLACE_BY, REQUEST_DIGEST
from lahar.api.objects import Json, annotations_of, condition_of
from lahar.api.pods import POD_SCHEDULED, is_terminating, node_of
from lahar.runtime.guard import RpcError
from lahar.scheduling.agent.tickets import place_by_of
from lahar.scheduling.preconditions import bar_of
from lahar.store.records import DELETED, Record
from lahar_agent_scheduler.back_end import BackEnd
from lahar_agent_scheduler.calls import Call, Placed
from lahar_agent_scheduler.view import View

_ROUNDING = 0.001


async def store_and_wait(call: Call, back_end: BackEnd, view: View) -> Placed:
    place_by = datetime.fromtimestamp(call.place_by, UTC).isoformat(timespec="milliseconds")
    wanted = call.pod({PLACE_BY: place_by.replace("+00:00", "Z")})
    with view.watching(call.key) as watch:
        while True:
            pod, is_created = await back_end.create_or_find(wanted, call.user)
            uid = pod["metadata"]["uid"]
            if is_terminating(pod):
                await watch.until(uid, lambda record: False)
                continue
            digests = (annotations_of(each).get(REQUEST_DIGEST) for each in (pod, wanted))
            if not is_created and len(set(digests)) > 1:
                message = f"the pod {call.key} already exists, and is not from this request"
                raise RpcError(grpc.StatusCode.ALREADY_EXISTS, message)
            if node := node_of(pod):
                return Placed(uid, node, is_created)
            last = await watch.until(uid, lambda record: record.bound_node)
            if last.event != DELETED:
                return Placed(uid, last.node, is_created)
            if time.time() >= call.place_by - _ROUNDING:
                raise _withdrawn(call, last, pod)
            # An earlier request's pod may have had less time than this one has.
            if is_created or time.time() < place_by_of(pod) - _ROUNDING:
                message = f"the pod {call.key} was deleted while it waited"
                raise RpcError(grpc.StatusCode.ABORTED, message)


def _withdrawn(call: Call, last: Record, pod: Json) -> RpcError:
    on_kubernetes = bool(last.source)
    bar = bar_of(pod["spec"], "", on_kubernetes=on_kubernetes, has_group=False, for_agents=True)
    wait = bar or (call.request and call.request.wait)
    told = condition_of(orjson.loads(last.status or b"{}"), POD_SCHEDULED) or {}
    cause = told.get("message") or (wait.message if wait else "its turn did not come")
    message = f"the pod {call.key} got no node in time, and is withdrawn: {cause}"
    return RpcError(grpc.StatusCode.DEADLINE_EXCEEDED, message)
