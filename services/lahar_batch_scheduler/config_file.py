"""The scheduler's config file, and its changes."""

import asyncio
from pathlib import Path

import structlog
from prometheus_client import Gauge

from lahar.api.errors import LaharError
from lahar.runtime.scheduler_settings import read_config_file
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
        self._changed = asyncio.Condition()
        self.config = self._load(self._read(path), path) if path else load_config()
        _IS_CURRENT.set(1)

    async def follow(self) -> None:
        """Keep `config` current for ever."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL)
            if self.reload():
                async with self._changed:
                    self._changed.notify_all()

    async def wait_until_replaced(self, config: SchedulerConfig) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: self.config is not config)

    def reload(self) -> bool:
        """Whether there is a new, good config. A bad file is reported once, and passed over."""
        if not (path := self._path):
            return False
        before, self._seen = self._seen, None
        try:
            if (data := self._read(path)) == before:
                return False
            self.config = self._load(data, path)
        except LaharError as error:
            _IS_CURRENT.set(0)
            if self._seen != before:
                log.error("keeping the last good config", cause=str(error))
            return False
        _IS_CURRENT.set(1)
        log.info("config reloaded", path=str(path))
        return True

    def _read(self, path: Path) -> bytes:
        self._seen = read_config_file(path)
        return self._seen

    def _load(self, data: bytes, path: Path) -> SchedulerConfig:
        config = load_config(data, str(path), is_live=True)
        for warning in config.warnings:
            log.warning(warning)
        return config
