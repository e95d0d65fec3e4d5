"""What taking a request needs of a back end, and the standalone one."""

from typing import Protocol

from lahar.api.changes import Create, Outcome
from lahar.api.errors import LaharError
from lahar.api.kinds import POD
from lahar.api.objects import Json, key_of
from lahar.cluster.port import Cluster
from lahar.runtime.callers import KubeUser
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.store.snapshot import Snapshot
from lahar_agent_scheduler.calls import Call, Form
from lahar_agent_scheduler.drafting import Drafted
from lahar_agent_scheduler.view import View


class BackEnd(Protocol):
    form_seconds: float  # How long what `admit` says is trusted.

    async def admit(self, drafted: Drafted, user: KubeUser | None) -> Form: ...

    async def create_or_find(self, pod: Json, user: KubeUser | None) -> tuple[Json, bool]:
        """The pod of that name, and whether this made it. Of a new one only the UID is certain."""


class Reserving(Protocol):
    """A back end on which a commit only reserves a pod's room."""

    async def create_on_its_node(self, call: Call, *, is_wanted: bool) -> str | None:
        """Returns the pod's UID, or None if it must go the ordinary way."""


class Standalone:
    form_seconds = 5.0

    def __init__(
        self, engine: AgentScheduler, view: View, snapshot: Snapshot, cluster: Cluster
    ) -> None:
        self._engine = engine
        self._view = view
        self._snapshot = snapshot
        self._cluster = cluster

    async def admit(self, drafted: Drafted, user: KubeUser | None) -> Form:
        name, known = drafted.pod["spec"].get("priorityClassName"), self._engine.state.priorities
        if name and name not in known:
            await self._view.reach_the_present()
            if name not in known:
                raise LaharError(f"the PriorityClass {name!r} does not exist")
        return Form(drafted, self._engine.template_of(drafted.pod), drafted.warnings)

    async def create_or_find(self, pod: Json, user: KubeUser | None) -> tuple[Json, bool]:
        while True:
            receipt = await self._cluster.write([Create(pod)])
            if receipt.outcomes == [Outcome.DONE]:
                return pod | {"metadata": pod["metadata"] | {"uid": receipt.uids[0]}}, True
            if found := await self._snapshot.get(POD, key_of(pod)):
                return found, False
