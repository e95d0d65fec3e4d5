"""Getting a client a sandbox: a warm one at once, or else the next that starts."""

import asyncio
import hashlib
import secrets
import time
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from lahar.api.errors import LaharError, shorten
from lahar.api.names import INVALID
from lahar.api.objects import annotations_of
from lahar.api.sandboxes import Runtime, read_runtime
from lahar.runtime.disk import Disk
from lahar.store.errors import UnavailableError, until_available
from lahar.store.sessions import Session, SessionBook
from lahar.store.snapshot import Snapshot
from lahar_sandboxes.web import HttpError

_BETWEEN_LOOKS = 0.01
_BETWEEN_DOUBTS = 1.0
_TIME_TO_WITHDRAW = 1.0
_NO_MANAGER = "no sandbox manager has taken up the request; is one running?"

_SECONDS = Histogram("lahar_sandbox_open_seconds", "Time to get a sandbox", ["start"])
_FAILURES = Counter("lahar_sandbox_open_failures", "Clients that waited and got no sandbox")


class Opened(NamedTuple):
    id: str
    session: Session
    was_warm: bool


def digest_of(session_id: str) -> str:
    return hashlib.sha256(session_id.encode(errors="replace")).hexdigest()


class Lobby:
    def __init__(self, snapshot: Snapshot, book: SessionBook, disk: Disk, patience: float) -> None:
        self._snapshot = snapshot
        self._book = book
        self._disk = disk
        self._patience = patience
        self._waiting: dict[str, asyncio.Future[None]] = {}
        self._has_guests = asyncio.Event()

    async def runtime(self, kind: str, key: str) -> Runtime:
        if not (stored := await self._snapshot.get(kind, key)):
            raise HttpError(HTTPStatus.NOT_FOUND, f"there is no {kind} {shorten(key, 200)}")
        if fault := annotations_of(stored).get(INVALID):
            raise HttpError(HTTPStatus.CONFLICT, f"the {kind} {key} is invalid: {fault}")
        return read_runtime(stored)

    async def open(
        self,
        runtime: Runtime,
        ttl: float | None = None,
        patience: float | None = None,
        *,
        is_anonymous: bool = False,
    ) -> Opened:
        if self._disk.is_short:
            raise HttpError(HTTPStatus.INSUFFICIENT_STORAGE, str(self._disk.refusal()))
        started, patience = time.monotonic(), patience or self._patience
        while True:
            session_id = secrets.token_urlsafe(32)
            digest, left = digest_of(session_id), started + patience - time.monotonic()
            life = min(ttl or runtime.longest_seconds, runtime.longest_seconds)
            try:
                first = await self._book.open(
                    digest, runtime, life, left, is_anonymous=is_anonymous
                )
                async with asyncio.timeout(left):
                    session = first if first.place else await self._wait(digest, runtime)
            except TimeoutError:
                why = await self._withdraw(digest) or _NO_MANAGER
                raise _none_for(runtime, f"started within {patience:g} s: {why}") from None
            except BaseException:
                await self._withdraw(digest)
                raise
            if session:
                start = "warm" if first.place else "cold"
                _SECONDS.labels(start).observe(time.monotonic() - started)
                return Opened(session_id, session, bool(first.place))
            await self._withdraw(digest)
            runtime = await self.runtime(runtime.kind, runtime.key)

    async def run(self) -> None:
        """One look at the book serves all who wait."""
        while await self._has_guests.wait():
            await asyncio.sleep(_BETWEEN_LOOKS)
            if not (digests := list(self._waiting)):
                self._has_guests.clear()
                continue
            sessions = await until_available(lambda: self._book.look_up(digests))
            for digest, session in zip(digests, sessions, strict=True):
                is_settled = not session or session.place or session.ended
                if is_settled and (guest := self._waiting.pop(digest, None)):
                    guest.set_result(None)

    async def _wait(self, digest: str, runtime: Runtime) -> Session | None:
        """None if the runtime was edited meanwhile, since nobody serves its old line."""
        settled = self._waiting[digest] = asyncio.get_running_loop().create_future()
        self._has_guests.set()
        try:
            while not (await asyncio.wait([settled], timeout=_BETWEEN_DOUBTS))[0]:
                with suppress(UnavailableError):
                    if (await self.runtime(runtime.kind, runtime.key)).pool != runtime.pool:
                        return None
        finally:
            self._waiting.pop(digest, None)
        session = await until_available(lambda: self._book.touch(digest))
        if session and session.ended:
            raise _none_for(runtime, f"could start: {session.ended}")
        return session

    async def _withdraw(self, digest: str) -> str | None:
        """If this fails, the session lapses by itself."""
        with suppress(LaharError, TimeoutError):
            async with asyncio.timeout(_TIME_TO_WITHDRAW):
                return await self._book.close(digest)
        return None


def _none_for(runtime: Runtime, ending: str) -> HttpError:
    _FAILURES.inc()
    return HttpError(HTTPStatus.SERVICE_UNAVAILABLE, f"no sandbox of {runtime.key} {ending}")
