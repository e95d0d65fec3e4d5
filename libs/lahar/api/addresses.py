"""Hosts, and host:port addresses."""

import ipaddress
import re

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]+)):[0-9]{1,5}")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_in(address: str) -> str | None:
    """None if it is no host:port."""
    parts = _ADDRESS.fullmatch(address)
    return (parts[1] or parts[2]) if parts else None


def is_loopback(host: str) -> bool:
    """Judged by the text alone. What another name resolves to could change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
