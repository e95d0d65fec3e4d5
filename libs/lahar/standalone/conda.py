"""Programs from conda-forge, fetched once into the user's cache."""

import asyncio
import fcntl
import platform
import shutil
import sys
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from lahar.api.errors import LaharError, shorten

CHANNEL = "conda-forge"


def cached_prefix(name: str) -> Path:
    # Machines of several kinds may share a home folder.
    return platformdirs.user_cache_path("lahar") / f"{name}-{sys.platform}-{platform.machine()}"


def fetch(prefix: Path, packages: Sequence[str], is_there: Callable[[], bool]) -> None:
    """Install the packages, unless they are there. Raises LaharError with the bare cause."""
    if is_there():
        return
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_there():
                _install_whole(prefix, packages)
    except OSError as error:
        raise LaharError(f"{error.filename or prefix}: {error.strerror}") from None


def _install_whole(prefix: Path, packages: Sequence[str]) -> None:
    """Install beside `prefix` and then rename, so that an interruption leaves no half of it."""
    print(f"fetching {', '.join(packages)} from {CHANNEL} into {prefix}", file=sys.stderr)
    workshop = prefix.with_suffix(".partial")
    shutil.rmtree(workshop, ignore_errors=True)
    try:
        _run(_install(packages, workshop / "prefix", prefix, workshop / "downloads"))
        shutil.rmtree(prefix, ignore_errors=True)
        (workshop / "prefix").rename(prefix)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def _run(work: Coroutine[None, None, None]) -> None:
    if not _is_in_event_loop():
        return asyncio.run(work)  # In this thread, so that Ctrl-C ends it.
    with ThreadPoolExecutor() as threads:
        return threads.submit(asyncio.run, work).result()


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _install(packages: Sequence[str], draft: Path, prefix: Path, downloads: Path) -> None:
    import rattler  # Large, and needed once in a machine's life.

    try:
        records = await rattler.solve(
            [CHANNEL],
            list(packages),
            gateway=rattler.Gateway(downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, draft, downloads / "packages", alternative_target_prefix=prefix
        )
    except Exception as error:  # Rattler's errors have no common base.
        root_cause = " ".join(str(error).rpartition("Caused by:")[2].split())
        raise LaharError(shorten(root_cause, 200)) from None
