"""One supervised process: started, restarted when it dies, and stopped."""

import asyncio
import os
import signal
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import cast

from lahar.api.errors import LaharError
from lahar.standalone.journal import Journal
from lahar.standalone.priority import lower_priority

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
_STEADY_AFTER = 30.0

# Runs "$@" in place of the shell, beside a subshell that kills their process group once standard
# input closes. Only the supervisor holds the other end, so nothing outlives even its `kill -9`.
# Unlike PR_SET_PDEATHSIG this is portable, and reaches what Redis forks to rewrite its log.
_TETHER = 'exec 9<&0; (read _ <&9; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 9<&-'


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    command: Sequence[str]
    address: str
    metrics_address: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None
    descriptors: tuple[int, ...] = ()
    gives_way: bool = False  # When the CPUs are all busy, others go first.


class Child:
    """`on_change` is called whenever `pid` has changed."""

    def __init__(self, program: Program, journal: Journal, on_change: Callable[[], None]) -> None:
        self.program = program
        self.pid: int | None = None
        self.restarts = 0
        self._journal = journal
        self._on_change = on_change
        self._established = False
        self._stopping = False
        self._down = asyncio.Event()
        self._down.set()

    def establish(self) -> None:
        """It has started well, so from now on its death is no reason to give up."""
        self._established = self._journal.relaying = True

    async def keep_running(
        self, before_restart: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Raises LaharError if the process ends before it is established.

        `before_restart` waits out, or raises, whatever would only end the process again.
        """
        pause = _FIRST_PAUSE
        while not self._stopping:
            started = time.monotonic()
            ending = await self._run_once()
            if self._stopping:
                return
            if not self._established:
                raise LaharError(self._journal.explain_failure(ending))
            if time.monotonic() - started > _STEADY_AFTER:
                pause = _FIRST_PAUSE
            self._journal.warn(f"{ending}; restarting it in {pause:g} s")
            await asyncio.sleep(pause)
            if before_restart:
                await before_restart()
            pause = min(2 * pause, _LONGEST_PAUSE)
            self.restarts += 1

    async def stop(self, patience: float | None) -> None:
        """Ask the process to end, and kill it if it takes longer than `patience` seconds."""
        self._stopping = True
        self._signal(signal.SIGTERM)
        try:
            async with asyncio.timeout(patience):
                await self._down.wait()
        except TimeoutError:
            self._journal.warn(f"did not stop within {patience:g} s; killing it")
            await self.kill()

    async def kill(self) -> None:
        self._stopping = True
        self._signal(signal.SIGKILL)
        await self._down.wait()

    def _signal(self, number: int) -> None:
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def _run_once(self) -> str:
        """Run the process to its end, and say how that came."""
        try:
            transport, events = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Events(self._journal),
                *("/bin/sh", "-c", _TETHER, "lahar-tether", *self.program.command),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                env={**os.environ, **self.program.environment},
                cwd=self.program.folder,
                pass_fds=self.program.descriptors,
                start_new_session=True,  # So that Ctrl-C reaches only the supervisor.
            )
        except OSError as error:
            return f"could not be run: {error.strerror}"
        try:
            self.pid = transport.get_pid()
            self._down.clear()
            self._on_change()
            if self._stopping:
                self._signal(signal.SIGKILL)
            if self.program.gives_way:
                await lower_priority(self.pid)
            await events.exited.wait()
            self.pid = None
            cast(asyncio.WriteTransport, transport.get_pipe_transport(0)).close()
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await events.drained.wait()
        finally:
            transport.close()
            self.pid = None
            self._down.set()
        self._on_change()
        code = transport.get_returncode() or 0
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"


class _Events(asyncio.SubprocessProtocol):
    """Unlike Process.wait, this sees an exit while a grandchild still holds the pipes."""

    def __init__(self, journal: Journal) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._journal = journal

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._journal.receive(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._journal.receive(b"\n")
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
