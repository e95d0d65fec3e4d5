"""Direct dispatch, while this process holds the lease."""

import asyncio
import time

from lahar.api.errors import LaharError
from lahar.api.hyperjobs import Wait
from lahar.api.kinds import HYPER_JOB, NAMESPACE
from lahar.api.names import INVALID
from lahar.api.objects import annotations_of
from lahar.api.times import parse_duration
from lahar.federation.data import DataSources
from lahar.federation.direct.dispatcher import Dispatcher
from lahar.federation.direct.entry import Terms
from lahar.runtime.driver import drive
from lahar.runtime.host import Host
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.leases import Fence, check_fence
from lahar.workloads.controllers import Together
from lahar_global_controller.credentials import HostCredentials
from lahar_global_controller.link import Link
from lahar_global_controller.lookups import Lookups
from lahar_global_controller.settings import SETTLING, GlobalSettings

# Members' news comes in bursts, and each wake ends a call to Redis.
_GATHERING = 0.01
_UNLINKED = Wait("Misconfigured", "it is being connected to anew")


class Direct:
    def __init__(self, host: Host[GlobalSettings], fence: Fence, hub: str) -> None:
        settings = host.settings
        times = settings.booking_lease, settings.member_lost_after, settings.hyperjob_release_after
        self._host, self._fence, self._hub = host, fence, hub
        data = DataSources(parse_duration(settings.data_refresh), [HYPER_JOB])
        terms = Terms(hub, *map(parse_duration, times))
        self._dispatcher = Dispatcher(terms, data, settling=SETTLING * bool(host.kube))
        self._together = Together([data, self._dispatcher])
        self._feed = Feed(host.snapshot, self._together.kinds)
        self._credentials = HostCredentials(host)
        self._lookups = Lookups(host, self._credentials, data, self._wake)
        self._links: dict[str, tuple[Link, asyncio.Task[None]]] = {}
        self._group = asyncio.TaskGroup()
        self._is_woken = False

    async def run(self) -> None:
        await until_first_ends(self._drive(), self._lookups.run())

    async def _drive(self) -> None:
        cluster = self._host.cluster(self._fence)
        async with self._group:
            await drive(self._together, self._feed, cluster, self._after_step)

    async def _after_step(self) -> None:
        self._lookups.start_those_due()
        await self._follow_members()
        if orders := self._dispatcher.orders.take():
            # Members know no fence. To one that has slept, a successor's parts look stale.
            await until_available(lambda: check_fence(self._host.store, self._fence))
        for order in orders:
            if linked := self._links.get(order.cluster):
                linked[0].send(order)
            else:
                self._dispatcher.orders.ended(order, time.time(), has_failed=True)
        for link, _ in self._links.values():
            if link.member.stock.is_survey_due:
                link.gateway.has_questions.set()

    async def _follow_members(self) -> None:
        members = self._dispatcher.members
        for name, (link, task) in list(self._links.items()):
            member = members.by_name.get(name)
            if member is not link.member or _way_to(member.cluster["spec"]) != _way_to(
                link.gateway.spec
            ):
                del self._links[name]
                task.cancel()
                await asyncio.wait([task])
                if member is link.member:
                    members.went_out_of_sight(member, _UNLINKED, time.time())
        for name, member in members.by_name.items():
            if name not in self._links and INVALID not in annotations_of(member.cluster):
                link = Link(member, self._dispatcher, self._hub, self._credentials, self._wake)
                self._links[name] = link, self._group.create_task(link.run())

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            asyncio.get_running_loop().call_later(_GATHERING, self._interrupt)

    def _interrupt(self) -> None:
        self._is_woken = False
        self._feed.interrupt()


async def name_of_hub(host: Host[GlobalSettings]) -> str:
    """It lasts as long as the HyperJobs do. A hub that lost those must not delete their parts."""
    if not host.kube:
        return await until_available(host.store.name)
    try:
        namespace = await host.fetch(NAMESPACE, "kube-system")
    except ValueError as error:
        raise LaharError(str(error)) from None
    assert namespace, "every API server has it"
    return str(namespace["metadata"]["uid"])


def _way_to(spec: dict[str, object]) -> dict[str, object]:
    return spec | {"unschedulable": None}
