"""Finding out whether a port is free."""

import socket

from lahar.api.errors import LaharError


def require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0].lower()
        raise LaharError(f"cannot listen on {host}:{port}: {cause}") from None
