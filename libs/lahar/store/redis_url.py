"""What a Redis URL says. No message made here or from here holds a password."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import parse_url

from lahar.api.addresses import host_in, is_loopback
from lahar.api.errors import LaharError

_SENTINEL = "+sentinel"
_SCHEMES = ("redis", "rediss", "unix", f"redis{_SENTINEL}", f"rediss{_SENTINEL}")
_LONGEST = 2048
_SENTINEL_FORM = "redis+sentinel://[USER@]HOST:PORT,HOST:PORT/MASTER[/DB]"


@dataclass(frozen=True, slots=True)
class RedisUrl:
    location: str  # For messages.
    scheme: str  # Without "+sentinel".
    options: dict[str, Any] = field(repr=False)  # As redis-py names them.
    sentinels: tuple[tuple[str, int], ...] = ()
    master_name: str = ""

    @property
    def is_exposed(self) -> bool:
        """Whether it would cross a network unencrypted."""
        hosts = [host for host, _ in self.sentinels] or [self.options.get("host", "localhost")]
        return self.scheme == "redis" and not all(map(is_loopback, hosts))


def read_url(url: str) -> RedisUrl:
    if len(url) > _LONGEST:
        raise LaharError(f"bad Redis URL: it is longer than {_LONGEST:,} characters")
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in _SCHEMES:
        raise LaharError(f"bad Redis URL: it must start with {'://, '.join(_SCHEMES)}://")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise LaharError("bad Redis URL: percent-encode any [ and ] in its password") from None
    # A password with a bare delimiter in it is cut there, and its parts pass for other things.
    if scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
        raise LaharError("bad Redis URL: percent-encode any /, ?, # and @ in a password or option")
    credentials, at, hosts = parts.netloc.rpartition("@")
    location = f"{scheme}://{hosts}{parts.path}"
    try:
        if not scheme.endswith(_SENTINEL):
            return RedisUrl(location, scheme, _options_in(f"{scheme}://{rest}"))
        scheme = scheme.removesuffix(_SENTINEL)
        name, _, database = parts.path.removeprefix("/").partition("/")
        if not name or (database and not database.isdecimal()):
            raise ValueError(f"its form is {_SENTINEL_FORM}")
        options = _options_in(f"{scheme}://{credentials}{at}/{database}?{parts.query}")
        sentinels = tuple(map(_host_and_port, hosts.split(",")))
        return RedisUrl(location, scheme, options, sentinels, unquote(name))
    except ValueError as error:
        raise LaharError(f"bad Redis URL {location!r}: {error}") from None


def _options_in(url: str) -> dict[str, Any]:
    return {name: value for name, value in parse_url(url).items() if name != "connection_class"}


def _host_and_port(address: str) -> tuple[str, int]:
    if not (host := host_in(address)):
        raise ValueError(f"its form is {_SENTINEL_FORM}")
    return host, int(address.rpartition(":")[2])
