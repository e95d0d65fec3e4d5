"""The scheduler's config file, and its changes."""

import asyncio
from pathlib import Path

import structlog
from prometheus_client import Gauge

from lahar.api.errors import LaharError
from lahar.scheduling.config import SchedulerConfig, load_config

# The content is compared, not watched: that also follows editors' renames and ConfigMaps' links.
_POLL_INTERVAL = 1.0
_IS_CURRENT = Gauge("lahar_config_is_current", "0 while the config file is refused")

log = structlog.get_logger()


class ConfigFile:
    """Without a path it holds the default config. A file that is bad at the start is an error."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen: bytes | None = None
        self.config = self._load(self._read(path), path) if path else load_config()
        _IS_CURRENT.set(1)

    async def wait_for_change(self) -> None:
        """Return once `config` is a new, good one. A bad file is reported once, and passed over."""
        if not self._path:
            await asyncio.Event().wait()
        while self._path:
            await asyncio.sleep(_POLL_INTERVAL)
            before = self._seen
            try:
                self._seen = None
                if (data := self._read(self._path)) == before:
                    continue
                self.config = self._load(data, self._path)
            except LaharError as error:
                _IS_CURRENT.set(0)
                if self._seen != before:
                    log.error("keeping the last good config", cause=str(error))
            else:
                _IS_CURRENT.set(1)
                log.info("config reloaded", path=str(self._path))
                return

    def _read(self, path: Path) -> bytes:
        try:
            self._seen = path.read_bytes()
        except OSError as error:
            raise LaharError(f"cannot read {path}: {error.strerror}") from None
        return self._seen

    def _load(self, data: bytes, path: Path) -> SchedulerConfig:
        config = load_config(data, str(path))
        for warning in config.warnings:
            log.warning(warning)
        return config
