"""What both back ends share: the services, the links between them, and doing them harm."""

import asyncio
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp

from chaos import work
from chaos.faults import LINK_ACTIONS, Action, Fault, Targets
from chaos.links import Link
from chaos.processes import Process
from lahar.api.kinds import NODE, POD
from lahar.api.objects import Json, key_of
from lahar.api.pods import node_of
from lahar.client import AsyncClient
from lahar.kube.concurrency import for_each
from lahar.runtime import settings as names
from lahar.runtime.settings import LOOPBACK
from tests.support.ports import free_ports
from tests.support.redis_process import RedisProcess
from tests.support.stack import environment

REDIS, CLIENT, SECOND_SCHEDULER = "redis", "client", f"{names.BATCH_SCHEDULER}-2"
# Those on a pod's way. They get more faults than the rest, and links that can be broken.
CORE = (*names.SERVICES, SECOND_SCHEDULER)
PERIPHERY = (
    *(names.SHARDING_CONTROLLER, names.GLOBAL_CONTROLLER, names.DASHBOARD),
    *(names.SANDBOX_MANAGER, names.SANDBOX_ROUTER, names.SERVING_CONTROLLER, names.SERVING_ROUTER),
)
_SCHEDULERS = (names.BATCH_SCHEDULER, SECOND_SCHEDULER, names.AGENT_SCHEDULER)
_ROOT = Path(__file__).parents[1]


class Rig(ABC):
    """A back end adds a witness: a way to the truth that passes no link and no harmed service."""

    name: str
    core: Sequence[str]
    periphery: Sequence[str]
    binds_one_by_one: bool
    token: str

    def __init__(self, folder: Path, *, checks_room: bool = True) -> None:
        self.folder = folder
        self.processes: dict[str, Process] = {}
        self._checks_room = checks_room
        self._links: dict[str, Link] = {}
        self._losses: Counter[str] = Counter()  # Of nodes, by the name of the first in that place.
        self._cleanup = AsyncExitStack()

    @abstractmethod
    async def list(self, kind: str) -> list[Json]: ...

    @abstractmethod
    async def create(self, obj: Json) -> None: ...

    @abstractmethod
    async def delete(self, kind: str, key: str, *, force: bool = False) -> None: ...

    @abstractmethod
    async def history(self, markers: Sequence[Json]) -> Sequence[Json]:
        """Every watch event of the markers' kinds, up to the creation of the markers."""

    @abstractmethod
    async def _start_back_end(self) -> None:
        """Redis is running, and no service yet."""

    @abstractmethod
    async def _own_settings(self, name: str) -> dict[str, object]: ...

    async def _after_start(self) -> None:  # noqa: B027
        pass

    @classmethod
    def links(cls) -> Sequence[str]:
        return [
            *(link_name(CLIENT, each) for each in (names.GATEWAY, names.AGENT_SCHEDULER)),
            *(link_name(each, names.BINDER) for each in _SCHEDULERS),
            *(link_name(each, REDIS) for each in cls.core),
        ]

    @classmethod
    def targets(cls) -> Targets:
        services = [*cls.core, *cls.core, *cls.periphery]
        nodes = [f"node-{index}" for index in range(work.NODES)]
        return {
            Action.KILL: services,
            Action.PAUSE: [*services, REDIS],
            **dict.fromkeys(LINK_ACTIONS, cls.links()),
            Action.RESTART_REDIS: [REDIS],
            Action.LOSE_NODE: nodes,
            Action.UNLIST_NODE: nodes,
        }

    @property
    def unready(self) -> Sequence[str]:
        return [name for name, process in self.processes.items() if not process.is_ready]

    def doubt_readiness(self) -> None:
        """Every service is asked again."""
        for process in self.processes.values():
            process.is_ready = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[AsyncClient]:
        """Gives the users' client, whose calls pass links."""
        services = [*self.core, *self.periphery]
        ports = iter(free_ports(LOOPBACK, 2 * len(services)))
        self._ports = {name: (next(ports), next(ports)) for name in services}
        (self.folder / REDIS).mkdir(parents=True)
        (self.folder / "scheduler.conf").write_text(work.SCHEDULER_CONFIG)
        async with self._cleanup:
            self._http = await self._cleanup.enter_async_context(aiohttp.ClientSession())
            self._redis = self._cleanup.enter_context(RedisProcess(self.folder / REDIS))
            await self._start_back_end()
            for name in services:
                settings = await self._settings(name) | await self._own_settings(name)
                self.processes[name] = self._launch(name, settings)
            await self._until_ready(*self.processes.values())
            await self._after_start()
            gateway, agents = [
                await self._link(CLIENT, each, self._ports[each][0])
                for each in (names.GATEWAY, names.AGENT_SCHEDULER)
            ]
            async with AsyncClient(gateway, self.token, agent_address=agents) as client:
                yield client

    async def remove(self, objects: Iterable[Json]) -> None:
        """Pods go at once, with no time to stop."""

        async def remove_one(obj: Json) -> None:
            await self.delete(obj["kind"], key_of(obj), force=obj["kind"] == POD)

        await for_each(list(objects), remove_one)

    async def inflict(self, fault: Fault) -> None:
        """Returns when the harm has been undone, and Lahar is free to recover."""
        await asyncio.sleep(fault.after)
        async with self._harm(fault.action, fault.target):
            await asyncio.sleep(fault.seconds)

    def _harm(self, action: Action, target: str) -> AbstractAsyncContextManager[None]:
        match action:
            case Action.KILL:
                return self.processes[target].killed()
            case Action.PAUSE:
                process = self.processes.get(target)
                return process.paused() if process else _paused(self._pid_of(target))
            case Action.RESTART_REDIS:
                return restarted(self._redis.kill, self._redis.start)
            case Action.LOSE_NODE | Action.UNLIST_NODE:
                return self._without_node(target, for_good=action is Action.LOSE_NODE)
            case _:
                return self._links[target].broken(action)

    def _pid_of(self, target: str) -> int:
        return int(self._redis.pid)

    @asynccontextmanager
    async def _without_node(self, place: str, *, for_good: bool) -> AsyncIterator[None]:
        """A lost node's pods go too, and a new node comes. An unlisted one returns with them."""

        def name() -> str:
            return f"{place}-{self._losses[place]}" if self._losses[place] else place

        await self.delete(NODE, name())
        if for_good:
            await self.remove(each for each in await self.list(POD) if node_of(each) == name())
            self._losses[place] += 1
        yield
        await self.create(work.node(name()))

    def _address(self, name: str) -> str:
        return f"{LOOPBACK}:{self._ports[name][0]}"

    async def _link(self, caller: str, server: str, port: int) -> str:
        link = self._links[link_name(caller, server)] = Link(port)
        address = await link.open()
        self._cleanup.callback(link.close)
        return address

    async def _settings(self, name: str) -> dict[str, object]:
        settings: dict[str, object] = {
            "port": self._ports[name][0],
            "metrics_port": self._ports[name][1],
            "redis_url": self._redis.url,
            "scheduler_config": self.folder / "scheduler.conf",
            "scheduler_sharding_mode": "soft",
            "local_node": False,
            "karmada": False,
            **{f"{each.replace('-', '_')}_address": self._address(each) for each in self._ports},
        }
        if name in self.core:
            settings["redis_url"] = f"redis://{await self._link(name, REDIS, self._redis.port)}"
        if name in _SCHEDULERS:
            binder_port = self._ports[names.BINDER][0]
            settings["binder_address"] = await self._link(name, names.BINDER, binder_port)
        return settings

    def _launch(self, name: str, settings: dict[str, object], service: str = "") -> Process:
        is_lax = name == names.BINDER and not self._checks_room
        module = "chaos.lax_binder" if is_lax else "lahar"
        variables = {f"LAHAR_{key.upper()}": str(value) for key, value in settings.items()}
        process = Process(
            [sys.executable, "-m", module, "serve", service or service_of(name)],
            environment(self.folder, OPENBLAS_NUM_THREADS="1", PYTHONPATH=str(_ROOT), **variables),
            int(str(settings["metrics_port"])),
            self.folder / f"{name}.log",
        )
        self._in_background(process.keep_running(self._http))
        return process

    def _in_background(self, work: Awaitable[None]) -> "asyncio.Future[None]":
        task = asyncio.ensure_future(work)
        self._cleanup.push_async_callback(asyncio.wait, [task])
        self._cleanup.callback(task.cancel)
        return task

    async def _until_ready(self, *processes: Process) -> None:
        try:
            async with asyncio.timeout(300):
                while not all(each.is_ready for each in processes):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
        except TimeoutError:
            logs = ", ".join(str(each.log) for each in processes if not each.is_ready)
            raise RuntimeError(f"some services did not start; see {logs}") from None


def link_name(caller: str, server: str) -> str:
    return f"{caller}>{server}"


def service_of(process: str) -> str:
    return names.BATCH_SCHEDULER if process == SECOND_SCHEDULER else process


@asynccontextmanager
async def restarted(kill: Callable[[], None], start: Callable[[], None]) -> AsyncIterator[None]:
    kill()
    try:
        yield
    finally:
        await asyncio.to_thread(start)


@asynccontextmanager
async def _paused(pid: int) -> AsyncIterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
