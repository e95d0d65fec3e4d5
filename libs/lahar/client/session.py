"""Calls that ride out a restart of a service, or of Redis behind it."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cached_property
from typing import Any

from lahar.api.errors import LaharError
from lahar.client.endpoints import Endpoint, Endpoints
from lahar.client.errors import InvalidRequestError, NotFoundError, NotSentError, UnavailableError
from lahar.client.links import Link, StubType
from lahar.v1.agent_pb2_grpc import AgentSchedulerStub
from lahar.v1.gateway_pb2_grpc import GatewayStub

# Long enough for a restart, and short enough for someone who has no stack running.
_FIRST_CONTACT_PATIENCE = 5.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5


class Session:
    def __init__(self, link: Link, timeout: float) -> None:
        self.link = link
        self._timeout = timeout
        self.has_connected = False

    async def call(self, method: str, request: object) -> Any:
        """Every method of the gateway is safe to repeat. All attempts share one deadline."""
        started, attempts, maybe_done = time.monotonic(), 0, False
        while True:
            try:
                left = started + self._timeout - time.monotonic()
                response = await self.link.call(method, request, left)
            except UnavailableError as error:
                maybe_done |= not isinstance(error, NotSentError)
                attempts += 1
                await self._pause(error, started, attempts)
            except LaharError as error:
                self.has_connected = True
                if maybe_done and method == "Delete" and isinstance(error, NotFoundError):
                    return None  # The attempt whose answer was lost has deleted it.
                raise
            else:
                self.has_connected = True
                return response

    async def stream(
        self, method: str, next_request: Callable[[], object], deadline: float | None = None
    ) -> AsyncGenerator[Any, None]:
        """Each attempt asks `next_request` where to go on. It may raise to refuse."""
        down_since, attempts = 0.0, 0
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            request = next_request()
            try:
                async with aclosing(self.link.stream(method, request, left)) as responses:
                    async for response in responses:
                        self.has_connected, attempts = True, 0
                        yield response
                return
            except UnavailableError as error:
                down_since = down_since if attempts else time.monotonic()
                attempts += 1
                await self._pause(error, down_since, attempts)

    async def _pause(self, error: UnavailableError, down_since: float, attempts: int) -> None:
        await self.link.sleep(self.pause_after(error, down_since, attempts, self._timeout))

    def pause_after(
        self, error: UnavailableError, down_since: float, attempts: int, patience: float
    ) -> float:
        """How long to wait before the next attempt. Raises `error` if the outage is too long."""
        if not self.has_connected:
            patience = min(patience, _FIRST_CONTACT_PATIENCE)
        pause = min(attempts * _FIRST_PAUSE, _LONGEST_PAUSE)
        if time.monotonic() + 2 * pause > down_since + patience:
            raise error
        return pause


class Sessions:
    """One for each service. That of the agent scheduler is made when it is first needed."""

    def __init__(
        self,
        link_type: Callable[[Endpoint, StubType, int], Link],
        endpoints: Endpoints,
        timeout: float,
        agent_connections: int,
    ) -> None:
        if not isinstance(agent_connections, int) or agent_connections < 1:
            raise InvalidRequestError("agent_connections must be a whole number, at least 1")
        self._link_type = link_type
        self._endpoints = endpoints
        self._timeout = timeout
        self._agent_connections = agent_connections
        self._links: list[Link] = []
        # So that a wrong address or a missing token is told at once.
        _ = self.agents if endpoints.names_only_agents else self.gateway

    @cached_property
    def gateway(self) -> Session:
        return self._open(self._endpoints.gateway(), GatewayStub, 1)

    @cached_property
    def agents(self) -> Session:
        return self._open(self._endpoints.agents(), AgentSchedulerStub, self._agent_connections)

    async def close(self) -> None:
        for link in self._links:
            await link.close()

    def _open(self, endpoint: Endpoint, stub_type: StubType, connections: int) -> Session:
        self._links.append(link := self._link_type(endpoint, stub_type, connections))
        return Session(link, self._timeout)
