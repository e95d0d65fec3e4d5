"""The two clients. They differ only in how they wait."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from lahar.client.calls import Calls
from lahar.client.endpoints import Endpoints
from lahar.client.links import AsyncioLink, BlockingLink
from lahar.client.session import Sessions

P = ParamSpec("P")
T = TypeVar("T")

_DEFAULT_TIMEOUT = 60.0


class AsyncClient(Calls):
    """A client for asyncio, to be used on one event loop. The arguments are those of Client."""

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        timeout: float = _DEFAULT_TIMEOUT,
        ca_file: Path | str | None = None,
        agent_address: str | None = None,
        agent_connections: int = 1,
    ) -> None:
        endpoints = Endpoints(address, agent_address, token, ca_file)
        super().__init__(Sessions(AsyncioLink, endpoints, timeout, agent_connections))

    async def close(self) -> None:
        await self._sessions.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a BlockingLink, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise AssertionError("a blocking call was suspended")


def _blocking(
    method: Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(client._calls, *args, **kwargs))

    return call


def _blocking_stream(
    method: Callable[Concatenate[Calls, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        stream = method(client._calls, *args, **kwargs)
        try:
            while True:
                yield _finish(stream.asend(None))
        except StopAsyncIteration:
            return
        finally:
            _finish(stream.aclose())

    return call


class Client:
    """A blocking client, which threads may share.

    The address and the token default to LAHAR_ADDRESS and LAHAR_TOKEN, and else to those of the
    stack in $LAHAR_HOME. `timeout` bounds a call with its retries, and a stream's outage.
    `ca_file`, by default LAHAR_CA_FILE, turns TLS on and names the authorities to trust.

    Pods are placed at `agent_address`, by default LAHAR_AGENT_ADDRESS or that stack's. Each of
    the `agent_connections` reaches one of the agent scheduler's workers.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        timeout: float = _DEFAULT_TIMEOUT,
        ca_file: Path | str | None = None,
        agent_address: str | None = None,
        agent_connections: int = 1,
    ) -> None:
        endpoints = Endpoints(address, agent_address, token, ca_file)
        self._sessions = Sessions(BlockingLink, endpoints, timeout, agent_connections)
        self._calls = Calls(self._sessions)

    submit_job = _blocking(Calls.submit_job)
    place = _blocking(Calls.place)
    place_many = _blocking_stream(Calls.place_many)
    apply = _blocking(Calls.apply)
    get = _blocking(Calls.get)
    list = _blocking(Calls.list)
    watch = _blocking_stream(Calls.watch)
    delete = _blocking(Calls.delete)
    logs = _blocking_stream(Calls.logs)
    explain = _blocking(Calls.explain)
    wait = _blocking(Calls.wait)
    wait_deleted = _blocking(Calls.wait_deleted)

    def close(self) -> None:
        _finish(self._sessions.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
