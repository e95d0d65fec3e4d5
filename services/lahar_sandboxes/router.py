"""Finding the session of each call, and keeping it from going idle while the call lasts."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from aiohttp import web
from prometheus_client import Gauge

from lahar.api.errors import LaharError, shorten
from lahar.api.kinds import AGENT_RUNTIME, CODE_INTERPRETER
from lahar.api.objects import make_key
from lahar.api.sandboxes import ANONYMOUS_PER_MINUTE, SESSION_HEADER
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import UnavailableError
from lahar.store.sessions import BusyError, Session, SessionBook
from lahar_sandboxes.doorman import Doorman
from lahar_sandboxes.lobby import Lobby, digest_of
from lahar_sandboxes.relay import Exchange, Relay, check_size
from lahar_sandboxes.sessions import NO_SESSION
from lahar_sandboxes.web import HttpError

_KINDS = {"code-interpreters": CODE_INTERPRETER, "agent-runtimes": AGENT_RUNTIME}
_BETWEEN_TOUCHES = 5.0
# A sandbox that has died is known to the book a little later, with the cause.
_TIME_TO_LEARN, _LOOKS_TO_LEARN = 1.0, 20
_OPEN_CALLS = Gauge("lahar_sandbox_open_calls", "Calls to sandboxes that are under way")


class Router:
    def __init__(
        self, doorman: Doorman, lobby: Lobby, book: SessionBook, relay: Relay, most_calls: int
    ) -> None:
        self._doorman = doorman
        self._lobby = lobby
        self._book = book
        self._relay = relay
        self._most_calls = most_calls
        self._calls = 0
        _OPEN_CALLS.set_function(lambda: self._calls)

    def routes(self) -> Iterator[web.RouteDef]:
        for word, kind in _KINDS.items():
            base = f"/v1/namespaces/{{namespace}}/{word}/{{name}}/invocations"
            for path in (base, base + r"/{rest:[\s\S]*}"):
                yield web.route("*", path, partial(self._invoke, kind))

    async def _invoke(self, kind: str, request: web.Request) -> web.StreamResponse:
        if self._calls >= self._most_calls:
            raise BusyError(f"this router has {self._most_calls:,} calls open", 1)
        check_size(request)
        self._calls += 1
        try:
            key = make_key(request.match_info["namespace"], request.match_info["name"])
            if session_id := request.headers.get(SESSION_HEADER):
                session = _live(await self._book.touch(digest_of(session_id)))
                if (session.terms.kind, session.terms.key) != (kind, key):
                    raise HttpError(HTTPStatus.NOT_FOUND, "the session is of another runtime")
            else:
                session_id, session = await self._open(request, kind, key)
            return await self._pass_on(Exchange(request, session_id, session))
        finally:
            self._calls -= 1

    async def _open(self, request: web.Request, kind: str, key: str) -> tuple[str, Session]:
        runtime = None
        if is_anonymous := "Authorization" not in request.headers:
            with suppress(HttpError):  # A stranger is not told which runtimes there are.
                runtime = await self._lobby.runtime(kind, key)
            if not (runtime and runtime.anonymous_per_minute):
                raise HttpError(
                    HTTPStatus.UNAUTHORIZED,
                    f"opening a sandbox needs a token, unless the {kind} {shorten(key, 200)} "
                    f"has the annotation {ANONYMOUS_PER_MINUTE}",
                )
        else:
            await self._doorman.require_user(request)
            await self._doorman.require_right(kind, key)
            runtime = await self._lobby.runtime(kind, key)
        opened = await self._lobby.open(runtime, is_anonymous=is_anonymous)
        return opened.id, opened.session

    async def _pass_on(self, exchange: Exchange) -> web.StreamResponse:
        try:
            await until_first_ends(self._relay.carry(exchange), self._keep_busy(exchange.session))
        except HttpError as error:
            if error.status == HTTPStatus.BAD_GATEWAY:
                return await exchange.fail(await self._cause_of(error, exchange.session))
            return await exchange.fail(error)
        finally:
            with suppress(LaharError):
                await self._book.touch(exchange.session.digest)
        return exchange.response

    async def _keep_busy(self, session: Session) -> None:
        """Raises once the session has ended."""
        while True:
            pause = min(session.idle_seconds / 3, _BETWEEN_TOUCHES)
            await asyncio.sleep(max(min(pause, session.expires_at - time.time()), 0.01))
            with suppress(UnavailableError):
                _live(await self._book.touch(session.digest))

    async def _cause_of(self, error: HttpError, session: Session) -> HttpError:
        with suppress(UnavailableError):
            for _ in range(_LOOKS_TO_LEARN):
                try:
                    _live(*await self._book.look_up([session.digest]))
                except HttpError as ending:
                    return ending
                await asyncio.sleep(_TIME_TO_LEARN / _LOOKS_TO_LEARN)
        return error


def _live(session: Session | None) -> Session:
    if session and session.ended:
        raise HttpError(HTTPStatus.NOT_FOUND, f"the sandbox has ended: {session.ended}")
    if not (session and session.place):
        raise HttpError(HTTPStatus.NOT_FOUND, NO_SESSION)
    return session
