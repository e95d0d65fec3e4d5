"""A container's own view of the machine, made with bubblewrap: the host's files, plus mounts."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

_ROOT = Path("/")

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Mount:
    """Nothing may be created inside a source that `is_the_hosts`, rather than the pod's."""

    source: Path
    target: Path
    read_only: bool
    is_the_hosts: bool = False


def find_bubblewrap() -> str | None:
    """Its path, if it works here. Many kernels and container runtimes forbid it."""
    cause = "bwrap is not on PATH"
    if program := shutil.which("bwrap"):
        trial = [*sandbox_command(program, "trial", []), "--json-status-fd", "1", "/bin/true"]
        try:
            result = subprocess.run(trial, capture_output=True, text=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
        else:
            if result.returncode == 0:
                return program
            cause = result.stderr.strip()
    log.warning("pods get no mounts, host name or hosts file of their own", cause=cause)
    return None


def sandbox_command(program: str, host_name: str, mounts: Iterable[Mount]) -> list[str]:
    """Raises OSError for a mount that cannot be made.

    bubblewrap creates a mount point that is missing, and would do so on the host. So the folder
    that lacks it is first covered with a tmpfs, into which all of its entries are bound again.
    """
    placed: list[Mount] = []
    covered: set[Path] = set()
    for mount in sorted(_resolved(list(mounts)), key=lambda each: each.target.parts):
        if outer := enclosing_mount(mount.target, placed):
            _make_mount_point(outer, mount)
        elif mount.target == _ROOT:
            raise OSError("nothing can be mounted at /")
        elif not _can_mount_on(mount.target, mount.source):
            covered.add(next(filter(os.path.isdir, mount.target.parents)))
        placed.append(mount)

    command = [program, "--new-session", "--unshare-uts", "--hostname", host_name]
    if _ROOT not in covered:
        command += ["--dev-bind", "/", "/"]
    for folder in sorted(covered, key=lambda each: each.parts):
        command += _cover(folder, [mount.target for mount in placed])
    for mount in placed:
        option = "--ro-bind" if mount.read_only else "--dev-bind"
        command += [option, str(mount.source), str(mount.target)]
    return command


def enclosing_mount(path: Path, mounts: Iterable[Mount]) -> Mount | None:
    """The innermost mount that holds the path."""
    holders = (mount for mount in mounts if path.is_relative_to(mount.target))
    return max(holders, key=lambda mount: len(mount.target.parts), default=None)


def _resolved(mounts: Sequence[Mount]) -> Iterator[Mount]:
    """Follow the host's links, such as /var/run, but not those that another mount hides."""
    for mount in mounts:
        outermost = min(
            (other.target for other in mounts if mount.target.is_relative_to(other.target)),
            key=lambda target: len(target.parts),
        )
        yield replace(mount, target=outermost.resolve() / mount.target.relative_to(outermost))


def _can_mount_on(point: Path, source: Path) -> bool:
    try:
        return point.exists() and point.is_dir() == source.is_dir()
    except PermissionError:
        return False


def _make_mount_point(outer: Mount, inner: Mount) -> None:
    point = outer.source / inner.target.relative_to(outer.target)
    if point.resolve() != point:
        raise OSError(f"cannot mount at {inner.target}: the path has a symbolic link")
    if _can_mount_on(point, inner.source):
        return
    if outer.is_the_hosts:
        raise OSError(f"cannot mount at {inner.target}, inside a hostPath: create {point} first")
    point.parent.mkdir(parents=True, exist_ok=True)
    if inner.source.is_dir():
        point.mkdir()
    else:
        point.touch(exist_ok=False)


def _cover(folder: Path, targets: Collection[Path]) -> Iterator[str]:
    # bubblewrap's own root is a tmpfs already.
    if folder != _ROOT:
        yield from ("--tmpfs", str(folder))
    # A folder that is closed to this user, such as /root, has nothing to lose.
    for entry in folder.iterdir() if os.access(folder, os.X_OK) else ():
        if entry.is_symlink():
            yield from ("--symlink", str(entry.readlink()), str(entry))
        elif entry not in targets:
            yield from ("--dev-bind-try", str(entry), str(entry))
