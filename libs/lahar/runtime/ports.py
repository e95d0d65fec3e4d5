"""Finding out whether a port is free."""

import socket

from lahar.api.addresses import join_address
from lahar.api.errors import LaharError


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=family_of(host)).close()
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0].lower()
        raise LaharError(f"cannot listen on {join_address(host, port)}: {cause}") from None
