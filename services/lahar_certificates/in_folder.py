"""Certificates as files, for a stack with no cluster."""

import fcntl
import os
import tempfile
from datetime import datetime
from pathlib import Path

from lahar.api.errors import LaharError
from lahar.runtime.tls import KEY_FILE
from lahar_certificates.keyring import Keyring, decode, encode, renew

_PRIVATE, _PUBLIC = 0o600, 0o644


class InFolder:
    """The authorities' keys stay in `home`. `output` gets what the services read."""

    def __init__(self, home: Path, output: Path) -> None:
        self._file = home / "keyring.json"
        self._output = output

    async def keep(self, names: frozenset[str], now: datetime) -> Keyring:
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._output.mkdir(parents=True, exist_ok=True)
            with self._file.with_suffix(".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                return self._keep(names, now)
        except OSError as error:
            path = error.filename or self._output
            raise LaharError(f"cannot use {path}: {error.strerror}") from None

    def _keep(self, names: frozenset[str], now: datetime) -> Keyring:
        stored = decode(self._file.read_bytes(), str(self._file)) if self._file.exists() else None
        keyring = renew(stored, names, now)
        _ensure(self._file, encode(keyring), _PRIVATE)
        for name, text in keyring.files.items():
            _ensure(self._output / name, text, _PRIVATE if name == KEY_FILE else _PUBLIC)
        _ensure(self._file, encode(keyring.published(now)), _PRIVATE)
        return keyring


def _ensure(file: Path, text: str, mode: int) -> None:
    """A reader sees the old text or all of the new."""
    if file.exists() and file.read_bytes() == text.encode():
        return
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as drafts:
        draft = Path(drafts, file.name)
        with draft.open("w") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.chmod(mode)
        draft.replace(file)
