"""The life of a stack: the order in which it starts, and in which it stops."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import orjson
import structlog

from lahar.api.errors import LaharError
from lahar.runtime.home import default_home
from lahar.runtime.settings import (
    AGENT_SCHEDULER,
    COLOCATION_AGENT,
    DASHBOARD,
    GATEWAY,
    GLOBAL_CONTROLLER,
    NODE_RUNNER,
    SANDBOX_MANAGER,
    SANDBOX_ROUTER,
    SERVING_CONTROLLER,
    SERVING_ROUTER,
)
from lahar.runtime.tasks import until_first_ends, until_set
from lahar.standalone.addresses import reserve_ports
from lahar.standalone.child import Child, Program
from lahar.standalone.home import StackHome, write_whole
from lahar.standalone.journal import Journal
from lahar.standalone.own_cgroup import room_for_pods
from lahar.standalone.readiness import until_populated, until_ready, until_serving, when_loaded
from lahar.standalone.redis_server import REDIS, configure_redis, until_room
from lahar.standalone.services import Options, service_programs, store_folder
from lahar.standalone.terminal import tell
from lahar.store.connection import DEFAULT_PREFIX, Store
from lahar.store.errors import StoreFormatError
from lahar.store.snapshot import Snapshot

_WITHOUT_GRPC = (
    *(COLOCATION_AGENT, DASHBOARD, GLOBAL_CONTROLLER),
    *(SANDBOX_MANAGER, SANDBOX_ROUTER, SERVING_CONTROLLER, SERVING_ROUTER),
)
_START_PATIENCE = 300
_RUNNER_RETURN_PATIENCE = 10.0
_SERVICE_STOP_PATIENCE = 3.0
_REDIS_STOP_PATIENCE = 1.5
_STORE_PATIENCE = 1.0
# Wrappers such as make pass a Ctrl-C on, so that one press may arrive twice.
_SAME_PRESS = 0.5
_UNWATCHED = (
    "  disk   not watched: Redis exits if it fills. LAHAR_STORE_FOLDER names a folder on it\n"
)


def run_stack(options: Options) -> None:
    """Run until SIGTERM, SIGINT or SIGHUP. Raises LaharError if the stack cannot start."""
    # The services repeat whatever the store has to say about Redis.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    home = StackHome(default_home())
    try:
        with home.occupied() as lock, ExitStack() as cleanup:
            if options.local_node and options.cgroups:
                cleanup.enter_context(room_for_pods(home.path))  # While it is one process.
            ports = reserve_ports(options.services, options.port, cleanup)
            programs = []
            if not (redis_url := options.redis_url):
                redis = configure_redis(home, ports.redis, lock, is_mirror=bool(options.kubeconfig))
                programs, redis_url = [redis.program], redis.url
            programs += service_programs(options, home, ports.services, redis_url)
            asyncio.run(_Supervisor(options, home, redis_url, programs, cleanup).run())
    except OSError as error:
        raise LaharError(f"cannot use {error.filename or home.path}: {error.strerror}") from None


class _Supervisor:
    def __init__(
        self,
        options: Options,
        home: StackHome,
        redis_url: str,
        programs: Sequence[Program],
        cleanup: ExitStack,
    ) -> None:
        self._options = options
        self._home = home
        self._token = home.token()
        self._redis_url = redis_url
        self._children: dict[str, Child] = {}
        for program in programs:
            journal = cleanup.enter_context(closing(Journal(program.name, home.logs)))
            self._children[program.name] = Child(program, journal, self._write_roster)
        of_the_node = (NODE_RUNNER, COLOCATION_AGENT)
        self._control_plane = [name for name in options.services if name not in of_the_node]
        self._agent = self._children.get(COLOCATION_AGENT)
        self._runner = self._children.get(NODE_RUNNER)
        self._group = asyncio.TaskGroup()
        self._keepers: list[asyncio.Task[None]] = []
        self._ready = False
        self._failure: LaharError | None = None
        self._stopping = asyncio.Event()
        self._stopping_since = 0.0
        self._impatient = asyncio.Event()

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        async with self._group:
            await until_first_ends(self._start(), until_set(self._stopping))
            await self._stopping.wait()
            await self._stop()
            for keeper in self._keepers:
                keeper.cancel()
        if self._failure:
            raise self._failure

    def _on_signal(self, number: int) -> None:
        if not self._stopping.is_set():
            self._stopping_since = time.monotonic()
            self._stopping.set()
        elif number == signal.SIGINT and time.monotonic() - self._stopping_since > _SAME_PRESS:
            self._impatient.set()

    def _fail(self, error: LaharError) -> None:
        self._failure = self._failure or error
        self._stopping.set()

    async def _start(self) -> None:
        try:
            if kubeconfig := self._options.kubeconfig:
                from lahar.standalone.preflight import check_cluster

                context = await check_cluster(kubeconfig, self._options.services)
                # For the services: one that restarts must not follow `kubectl config use-context`.
                os.environ["LAHAR_KUBE_CONTEXT"] = context
            store = await self._start_store()
            try:
                async with asyncio.timeout(_START_PATIENCE):
                    await self._start_services(self._control_plane)
                    # Last, since stopping it ends pods: a bad config must not cost those that
                    # outlived a crash.
                    if self._runner:
                        await self._start_services([NODE_RUNNER])
                    if store.is_mirror:
                        await store.join_mirror()
                    await until_populated(
                        Snapshot(store), self._options.simulated_nodes, self._options.local_node
                    )
                    # It would warn that there is no node and no pod root, before and after.
                    if self._agent:
                        await self._start_services([COLOCATION_AGENT])
            finally:
                await store.close()
            self._announce()
        except TimeoutError:
            self._fail(LaharError(f"not ready after {_START_PATIENCE} s; see {self._home.logs}"))
        except OSError as error:
            self._fail(LaharError(f"cannot write in {self._home.path}: {error.strerror}"))
        except LaharError as error:
            self._fail(error)

    async def _start_store(self) -> Store:
        if REDIS not in self._children:
            return await self._open_store()
        self._launch(REDIS)
        return await when_loaded(self._open_store)

    async def _open_store(self) -> Store:
        named = self._options.redis_url and os.environ.get("LAHAR_REDIS_PASSWORD_FILE")
        return await Store.open(
            self._redis_url,
            os.environ.get("LAHAR_KEY_PREFIX") or DEFAULT_PREFIX,
            is_mirror=bool(self._options.kubeconfig),
            password_file=Path(named) if named else None,
        )

    async def _before_restart(self, name: str) -> None:
        if name != REDIS:
            try:
                async with asyncio.timeout(_STORE_PATIENCE):
                    store = await self._open_store()
                await store.close()
            except StoreFormatError:
                raise  # A newer release has taken over the store, which no restart would mend.
            except (LaharError, TimeoutError):
                return
        elif not self._options.kubeconfig:
            await until_room(self._home.redis)

    async def _start_services(self, names: Sequence[str]) -> None:
        for name in names:
            self._launch(name)
        for name in names:
            program = self._children[name].program
            if name in _WITHOUT_GRPC and program.metrics_address:
                await until_ready(program.metrics_address)
            else:
                await until_serving(program.address, self._token)

    def _launch(self, name: str) -> None:
        async def keep() -> None:
            try:
                await self._children[name].keep_running(lambda: self._before_restart(name))
            except LaharError as error:
                self._fail(error)

        self._keepers.append(self._group.create_task(keep()))

    def _announce(self) -> None:
        address = self._children[GATEWAY].program.address
        agent_address = self._children[AGENT_SCHEDULER].program.address
        write_whole(self._home.agent_address_file, f"{agent_address}\n")
        write_whole(self._home.address_file, f"{address}\n")
        link = ""
        if dashboard := self._children.get(DASHBOARD):
            link = f"http://{dashboard.program.address}/sign-in#{self._options.link_key}\n"
            write_whole(self._home.dashboard_file, link)
        sandboxes = ""
        if router := self._children.get(SANDBOX_ROUTER):
            sandboxes = f"http://{router.program.address}\n"
            write_whole(self._home.sandbox_url_file, sandboxes)
        models = ""
        if router := self._children.get(SERVING_ROUTER):
            models = f"http://{router.program.address}/v1\n"
            write_whole(self._home.serving_url_file, models)
        self._ready = True
        for child in self._children.values():
            child.establish()
        nodes = []
        if self._options.kubeconfig:
            nodes.append(f"those of the cluster in {self._options.kubeconfig}")
        if self._options.local_node:
            nodes.append("this machine, where pods are processes and `image` is not used")
        if self._options.simulated_nodes:
            nodes.append(f"{self._options.simulated_nodes} simulated")
        is_watched = self._options.kubeconfig or store_folder(self._options, self._home)
        message = (
            f"Lahar is ready at {address}\n"
            f"{link and '  open   ' + link}"
            f"  agents {agent_address}\n"
            f"{sandboxes and '  sandboxes ' + sandboxes}"
            f"{models and '  models ' + models}"
            f"  home   {self._home.path}\n"
            f"  logs   {self._home.logs}\n"
            f"  nodes  {'; '.join(nodes)}\n"
            f"{'' if is_watched else _UNWATCHED}"
            "Press Ctrl-C to stop."
        )
        tell(message, sys.stdout)

    async def _stop(self) -> None:
        if self._ready:
            hint = " Local pods get their grace periods; Ctrl-C again leaves them running."
            tell(f"Stopping.{hint * self._options.local_node}", sys.stdout)
        if self._agent:
            await self._agent.stop(_SERVICE_STOP_PATIENCE)
        if self._runner:
            await until_first_ends(self._end_pods(self._runner), until_set(self._impatient))
            await self._runner.kill()
        await asyncio.gather(
            *(self._children[name].stop(_SERVICE_STOP_PATIENCE) for name in self._control_plane)
        )
        if REDIS in self._children:
            await self._children[REDIS].stop(_REDIS_STOP_PATIENCE)

    async def _end_pods(self, runner: Child) -> None:
        if self._ready and self._options.local_node:
            # If it has just crashed, only its successor can end the pods.
            with suppress(TimeoutError):
                async with asyncio.timeout(_RUNNER_RETURN_PATIENCE):
                    await until_serving(runner.program.address, self._token)
        await runner.stop(patience=None)

    def _write_roster(self) -> None:
        roster = [
            {
                "name": name,
                "pid": child.pid,
                "address": child.program.address,
                "metrics_address": child.program.metrics_address,
                "restarts": child.restarts,
            }
            for name, child in self._children.items()
        ]
        text = orjson.dumps(roster, option=orjson.OPT_INDENT_2).decode()
        try:
            write_whole(self._home.services_file, f"{text}\n")
        except OSError as error:
            tell(f"warning: cannot write {self._home.services_file}: {error.strerror}")
