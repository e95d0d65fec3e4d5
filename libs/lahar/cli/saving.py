"""Writing a file that a command line names."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from lahar.api.errors import LaharError


def check_writable(path: Path) -> None:
    """For a command to fail before its work, and not after."""
    if str(path) == "-":
        raise LaharError("this goes to a file, not to standard output")
    if path.exists() and not path.is_file():
        raise LaharError(f"cannot write {path}: it is not a regular file")
    if not path.resolve().parent.is_dir():
        raise LaharError(f"cannot write {path}: its folder does not exist")


def save_private(path: Path, data: bytes) -> None:
    """Whole or not at all, and for its owner alone."""
    check_writable(path)
    target = path.resolve()
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".lahar-")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(descriptor)
            Path(draft).replace(target)
            _sync(target.parent)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise LaharError(f"cannot write {path}: {(error.strerror or str(error)).lower()}") from None


def _sync(folder: Path) -> None:
    """Or a power cut could undo the rename. Not every filesystem can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
