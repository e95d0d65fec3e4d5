"""Finding the Redis server: the one on PATH, else conda-forge's, fetched once."""

import re
import shutil
import subprocess
from pathlib import Path

from lahar.api.errors import LaharError
from lahar.standalone import conda
from lahar.store.connection import OLDEST_REDIS

_PROGRAM = "redis-server"
_OLDEST = ".".join(map(str, OLDEST_REDIS))


def find_redis_server() -> Path:
    on_path = shutil.which(_PROGRAM)
    if on_path and _is_usable(Path(on_path)):
        return Path(on_path).absolute()
    prefix = conda.cached_prefix("redis")
    program = prefix / "bin" / _PROGRAM
    try:
        conda.fetch(prefix, [f"{_PROGRAM} >={_OLDEST}"], lambda: _is_usable(program))
    except LaharError as error:
        raise _cannot_fetch(str(error)) from None
    if not _is_usable(program):
        raise _cannot_fetch(f"{program} does not run on this machine")
    return program


def _is_usable(program: Path) -> bool:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"\bv=([0-9]+)\.([0-9]+)", answer.stdout)
    return version is not None and tuple(map(int, version.groups())) >= OLDEST_REDIS


def _cannot_fetch(cause: str) -> LaharError:
    return LaharError(
        f"cannot fetch Redis from {conda.CHANNEL} ({cause}); check the network, "
        f"put {_PROGRAM} {_OLDEST} or later on PATH, or pass --redis URL"
    )
