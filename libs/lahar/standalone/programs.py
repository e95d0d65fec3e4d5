"""Finding the Redis server: the one on PATH, else conda-forge's, fetched once."""

import asyncio
import fcntl
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from lahar.api.errors import LaharError, shorten
from lahar.store.connection import OLDEST_REDIS

_CHANNEL = "conda-forge"
_PROGRAM = "redis-server"
_OLDEST = ".".join(map(str, OLDEST_REDIS))


def find_redis_server() -> Path:
    on_path = shutil.which(_PROGRAM)
    if on_path and _is_usable(Path(on_path)):
        return Path(on_path).absolute()
    # Machines of several kinds may share a home folder.
    prefix = platformdirs.user_cache_path("lahar") / f"redis-{sys.platform}-{platform.machine()}"
    program = prefix / "bin" / _PROGRAM
    if _is_usable(program):
        return program
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_usable(program):
                _fetch(prefix)
    except OSError as error:
        raise _cannot_fetch(f"{error.filename or prefix}: {error.strerror}") from None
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


def _fetch(prefix: Path) -> None:
    """Install beside `prefix` and then rename, so that an interruption leaves no half of it."""
    print(
        f"PATH has no {_PROGRAM} {_OLDEST} or later; fetching {_CHANNEL}'s into {prefix}",
        file=sys.stderr,
    )
    workshop = prefix.with_suffix(".partial")
    shutil.rmtree(workshop, ignore_errors=True)
    try:
        asyncio.run(_install(workshop / "prefix", prefix, downloads=workshop / "downloads"))
        shutil.rmtree(prefix, ignore_errors=True)
        (workshop / "prefix").rename(prefix)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


async def _install(draft: Path, prefix: Path, downloads: Path) -> None:
    import rattler  # Large, and needed once in a machine's life.

    try:
        records = await rattler.solve(
            [_CHANNEL],
            [f"{_PROGRAM} >={_OLDEST}"],
            gateway=rattler.Gateway(downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, draft, downloads / "packages", alternative_target_prefix=prefix
        )
    except Exception as error:  # Rattler's errors have no common base.
        root_cause = " ".join(str(error).rpartition("Caused by:")[2].split())
        raise _cannot_fetch(shorten(root_cause, 200)) from None


def _cannot_fetch(cause: str) -> LaharError:
    return LaharError(
        f"cannot fetch Redis from {_CHANNEL} ({cause}); check the network, "
        f"put {_PROGRAM} {_OLDEST} or later on PATH, or pass --redis URL"
    )
