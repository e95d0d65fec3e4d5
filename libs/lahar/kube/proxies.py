"""The proxy for an API server, chosen from the environment as kubectl chooses it."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass

from lahar.api.addresses import is_loopback


def proxy_for(server: str) -> str | None:
    url, proxies = urlsplit(server), getproxies_environment()
    host, proxy = url.hostname or "", proxies.get(url.scheme)
    if not proxy or is_loopback(host) or proxy_bypass(url.netloc):
        return None
    # Python's own rule knows no networks, and clusters name their service range that way.
    for exception in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(exception.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
