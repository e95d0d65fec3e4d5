"""The stack's own Redis: private, and if it is the truth, synced before it acknowledges a write."""

import os
import secrets
from dataclasses import dataclass, field
from urllib.parse import quote

from lahar.runtime.settings import LOOPBACK
from lahar.standalone.child import Program
from lahar.standalone.home import StackHome, write_whole
from lahar.standalone.programs import find_redis_server

REDIS = "redis"

_SOCKET = "redis.sock"
_LONGEST_SOCKET_PATH = 103  # On macOS. Linux allows 107 bytes.
_SETTINGS = {"maxmemory-policy": "noeviction", "save": '""'}
_DURABILITY = {"appendonly": "yes", "appendfsync": "always", "auto-aof-rewrite-min-size": "256mb"}


@dataclass(frozen=True, slots=True)
class RedisServer:
    program: Program
    url: str = field(repr=False)


def configure_redis(home: StackHome, spare_port: int, lock: int, *, is_mirror: bool) -> RedisServer:
    executable = find_redis_server()
    folder, durability = (home.mirror, {}) if is_mirror else (home.redis, _DURABILITY)
    folder.mkdir(mode=0o700, exist_ok=True)
    socket = folder / _SOCKET
    if len(os.fsencode(socket)) <= _LONGEST_SOCKET_PATH:
        address, url = str(socket), f"unix://{quote(str(socket))}"
        # Relative to Redis's working folder, so that no path needs quoting.
        listening = {"port": "0", "unixsocket": _SOCKET, "unixsocketperm": "600"}
    else:
        address, password = f"{LOOPBACK}:{spare_port}", secrets.token_hex(32)
        url = f"redis://:{password}@{address}"
        listening = {"bind": LOOPBACK, "port": str(spare_port), "requirepass": password}
    lines = [f"{name} {value}\n" for name, value in (_SETTINGS | durability | listening).items()]
    config = folder / "redis.conf"
    write_whole(config, "".join(["# Written by `lahar up` at every start.\n", *lines]))
    program = Program(
        REDIS,
        [str(executable), str(config)],
        address=address,
        folder=folder,
        # Invariant: the home stays locked until Redis is dead. Two would corrupt its files.
        descriptors=(lock,),
    )
    return RedisServer(program, url)
