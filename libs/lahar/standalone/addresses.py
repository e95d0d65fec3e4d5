"""The ports of a stack, which stay the same however often its processes restart."""

import socket
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from lahar.api.errors import LaharError
from lahar.runtime.ports import require_free_port
from lahar.runtime.settings import (
    ALL_SERVICES,
    GATEWAY,
    LOOPBACK,
    METRICS_PORT_OFFSET,
    default_port,
)


@dataclass(frozen=True, slots=True)
class Ports:
    rpc: int
    metrics: int

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.rpc}"

    @property
    def metrics_address(self) -> str:
        return f"{LOOPBACK}:{self.metrics}"


@dataclass(frozen=True, slots=True)
class StackPorts:
    services: dict[str, Ports]
    redis: int  # Used only where a Unix socket cannot be.


def reserve_ports(names: Iterable[str], gateway_port: int | None, cleanup: ExitStack) -> StackPorts:
    """Only the gateway's port can be busy. With None, the others prefer their defaults."""
    held = cleanup.enter_context(ExitStack())

    def reserve(port: int) -> int:
        require_free_port(LOOPBACK, port)
        holder = held.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, port))
        return int(holder.getsockname()[1])

    def prefer(port: int) -> int:
        if gateway_port is None:
            with suppress(LaharError):
                return reserve(port)
        return reserve(0)

    try:
        gateway = reserve(default_port(GATEWAY) if gateway_port is None else gateway_port)
    except LaharError as error:
        raise LaharError(f"{error}; choose another port with --port") from None
    services = {
        name: Ports(
            rpc=gateway if name == GATEWAY else prefer(default_port(name)),
            metrics=prefer(default_port(name) + METRICS_PORT_OFFSET),
        )
        if name in ALL_SERVICES
        else Ports(reserve(0), reserve(0))
        for name in names
    }
    ports = StackPorts(services, redis=reserve(0))
    # Linux lets a service listen on a port that is bound like this, yet never hands that port out
    # as a free one, even while the service is down. Other systems would refuse the service.
    if sys.platform != "linux":
        held.close()
    return ports
