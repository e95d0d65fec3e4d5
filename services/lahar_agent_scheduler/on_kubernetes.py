"""Creating agent pods on the API server, as the caller, and already bound where that is safe."""

import asyncio
import time
import uuid
from contextlib import suppress
from http import HTTPStatus

import structlog
from prometheus_client import Counter

from lahar.api.changes import Delete, Outcome, Refusal
from lahar.api.kinds import POD
from lahar.api.names import PLACED_AHEAD, REQUEST_DIGEST
from lahar.api.objects import Json, annotations_of, key_of
from lahar.api.plans import RESERVATION_SECONDS
from lahar.api.pods import node_of
from lahar.api.transitions import SYSTEM_METADATA
from lahar.kube.api import KubeApi, Reply, is_denial
from lahar.kube.paths import collection_path, object_path
from lahar.kube.writes import Writer
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.callers import KubeUser
from lahar.runtime.refusals import error_of
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.store.errors import UnavailableError, until_available
from lahar_agent_scheduler.calls import Call, Form, named
from lahar_agent_scheduler.drafting import Drafted

_AHEAD = {PLACED_AHEAD: "true"}
_CONCURRENT_WRITES = 64
# A create must be over well before its reservation lapses, so neither part may take longer.
_LONGEST_PART = RESERVATION_SECONDS / 3
_NOT_IN_A_TEMPLATE = (*SYSTEM_METADATA, "name", "managedFields")

_AHEAD_WRITES = Counter("lahar_agent_bound_creates", "Pods created already bound", ["outcome"])

log = structlog.get_logger()


class Kubernetes:
    form_seconds = 60.0

    def __init__(self, engine: AgentScheduler, kube: KubeApi, binder: BinderClient) -> None:
        self._engine = engine
        self._kube = kube
        self._binder = binder
        self._slots = asyncio.Semaphore(_CONCURRENT_WRITES)

    async def admit(self, drafted: Drafted, user: KubeUser | None) -> Form:
        """A dry run shows what webhooks and defaults make of the pod."""
        pod = named(drafted.pod, drafted.prefix[:200] + uuid.uuid4().hex[:12], _AHEAD)
        async with self._slots:
            reply = await self._post(pod, user, dryRun="All")
        if reply.status == HTTPStatus.UNAUTHORIZED or is_denial(reply):
            raise error_of(Refusal(reply.status, reply.message))
        if not reply.ok:
            # It may be the made-up name, or a quota that frees up. The real create will tell.
            return Form(drafted, None, drafted.warnings)
        template = self._engine.template_of(_without_identity(reply.object()))
        return Form(drafted, template, [*drafted.warnings, *reply.warnings])

    async def create_or_find(self, pod: Json, user: KubeUser | None) -> tuple[Json, bool]:
        while True:
            async with self._slots:
                reply = await self._post(pod, user)
            if reply.ok:
                return reply.object(), True
            may_create = reply.status != HTTPStatus.UNAUTHORIZED and not is_denial(reply)
            found = await self._kube.get(object_path(POD, key_of(pod))) if may_create else None
            is_taken = reply.reason == "AlreadyExists"
            # A quota or a webhook speaks before the server sees that this is a repeat.
            if found and (is_taken or _digest_of(found) == _digest_of(pod)):
                return found, False
            if not is_taken:
                raise error_of(Refusal(reply.status, reply.message))

    async def create_on_its_node(self, call: Call, *, is_wanted: bool) -> str | None:
        form, request = call.form, call.request
        assert form
        assert request
        pod = call.pod(_AHEAD)
        pod["spec"] = pod["spec"] | {"nodeName": request.node}
        try:
            reply = await self._post_in_time(pod, call) if is_wanted else None
        except (UnavailableError, TimeoutError):
            # It may yet land, so the room stays reserved until a pod of that name is seen.
            _AHEAD_WRITES.labels("unanswered").inc()
            return None
        if not reply or not reply.ok:
            _AHEAD_WRITES.labels("refused" if reply else "too-late").inc()
            if reply and reply.reason != "AlreadyExists":
                form.template = None
            if not reply or reply.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                with suppress(UnavailableError):
                    await self._binder.release(request.key, request.uid)
            return None

        created = reply.object()
        uid: str = created["metadata"]["uid"]
        if node_of(created) == request.node and self._engine.conforms(created, request.template):
            _AHEAD_WRITES.labels("created").inc()
            return uid
        _AHEAD_WRITES.labels("different").inc()
        form.template = None
        await self._remove(request.key, uid)
        return None

    async def _post_in_time(self, pod: Json, call: Call) -> Reply | None:
        async with self._slots:
            if time.time() > min(call.taken_at + _LONGEST_PART, call.answer_by):
                return None
            async with asyncio.timeout(_LONGEST_PART + 1):
                return await self._post(pod, call.user, timeout=f"{_LONGEST_PART:g}s")

    async def _post(self, pod: Json, user: KubeUser | None, **params: str) -> Reply:
        """A token of $LAHAR_HOME stands for the kubeconfig's user."""
        kube = self._kube.as_caller(user.token) if user else self._kube
        path = collection_path(POD, pod["metadata"]["namespace"])
        return await kube.send("POST", path, pod, params=params or None)

    async def _remove(self, key: str, uid: str) -> None:
        """With Lahar's own rights: the mistake is Lahar's, and the caller may lack them."""
        log.warning("a pod came back other than its dry run, and is made again", pod=key)
        delete = Delete(POD, key, uid, force=True)
        written = await until_available(lambda: Writer(self._kube).perform(delete))
        if written.refusal and written.outcome is Outcome.REFUSED:
            raise error_of(written.refusal)


def _without_identity(pod: Json) -> Json:
    metadata = {key: each for key, each in pod["metadata"].items() if key not in _NOT_IN_A_TEMPLATE}
    return {"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": pod["spec"]}


def _digest_of(pod: Json) -> str | None:
    return annotations_of(pod).get(REQUEST_DIGEST)
