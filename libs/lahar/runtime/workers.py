"""Running a service as several processes on one gRPC port, under a parent that only keeps them.

The kernel gives each new connection to one of them. The parent answers probes, and adds up their
metrics. A worker gets its settings on standard input, and stops when that closes.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import entry_points
from subprocess import PIPE

import structlog
from prometheus_client import CollectorRegistry, multiprocess

from lahar.api.errors import LaharError
from lahar.runtime.probes import LONGEST_STALL, Probes
from lahar.runtime.settings import ProcessSettings
from lahar.runtime.tasks import until_first_ends, until_set

_READY, _NOT_READY = b"1", b"0"
_REPORT_EVERY, _REPORT_WHILE_STARTING = 1.0, 0.05
_RESTART_PAUSE = 0.5
_STOP_PATIENCE = 2.0

log = structlog.get_logger()


async def supervise(
    service: str, settings: ProcessSettings, metrics_port: int, stopping: asyncio.Event
) -> None:
    """Until `stopping` is set. Raises LaharError if a worker ends before it has ever served."""
    with tempfile.TemporaryDirectory(prefix="lahar-metrics-") as folder:
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
        probes = Probes(registry)
        probes.start(settings.host, metrics_port)
        crew = _Crew(service, settings, folder, probes)
        await until_first_ends(until_set(stopping), *map(crew.keep, range(settings.processes)))


class _Crew:
    def __init__(
        self, service: str, settings: ProcessSettings, folder: str, probes: Probes
    ) -> None:
        self._service = service
        self._settings = settings
        self._folder = folder
        self._probes = probes
        self._ready: set[int] = set()
        self._have_served: set[int] = set()

    async def keep(self, index: int) -> None:
        while True:
            status = await self._run_once(index)
            if index not in self._have_served:
                raise LaharError(f"worker {index} ended with status {status} as it started")
            log.warning("a worker has ended, and is started again", worker=index, status=status)
            await asyncio.sleep(_RESTART_PAUSE)

    async def _run_once(self, index: int) -> int:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, self._service, str(index)),
            stdin=PIPE,
            stdout=PIPE,
            env={**os.environ, "PROMETHEUS_MULTIPROC_DIR": self._folder},
        )
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(self._settings.model_dump_json().encode() + b"\n")
            with suppress(TimeoutError):
                while news := await _read_unless_stalled(process.stdout):
                    self._note(index, is_ready=news.endswith(_READY))
        finally:
            self._note(index, is_ready=False)
            process.stdin.close()
            # Before Python 3.11.3, asyncio.timeout raises no TimeoutError in a cancelled task.
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=_STOP_PATIENCE)
            if process.returncode is None:
                process.kill()
            multiprocess.mark_process_dead(process.pid, self._folder)  # type: ignore[no-untyped-call]
        return await process.wait()

    def _note(self, index: int, *, is_ready: bool) -> None:
        (self._ready.add if is_ready else self._ready.discard)(index)
        self._have_served |= self._ready
        all_came_up = len(self._have_served) == self._settings.processes
        self._probes.is_ready = all_came_up and bool(self._ready)


async def _read_unless_stalled(pipe: asyncio.StreamReader) -> bytes:
    async with asyncio.timeout(LONGEST_STALL):
        return await pipe.read(64)


async def report_to_parent(probes: Probes, stopping: asyncio.Event) -> None:
    """A worker's side."""
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin)
        stopping.set()

    loop.add_reader(sys.stdin, stop)
    with suppress(OSError):
        while True:
            os.write(sys.stdout.fileno(), _READY if probes.is_ready else _NOT_READY)
            await asyncio.sleep(_REPORT_EVERY if probes.is_ready else _REPORT_WHILE_STARTING)


def _work(name: str, index: str) -> None:
    service = entry_points(group="lahar.services")[name].load()
    try:
        service.run(service.settings.model_validate_json(sys.stdin.readline()), int(index))
    except LaharError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _work(*sys.argv[1:])
