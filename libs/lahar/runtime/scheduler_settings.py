"""The settings that both schedulers have, under the names of Volcano's flags."""

from pathlib import Path
from typing import Literal

from lahar.api.errors import LaharError
from lahar.runtime.settings import BINDER, Settings, default_address
from lahar.scheduling.shards import Sharding, ShardingMode


class SchedulerSettings(Settings):
    binder_address: str = default_address(BINDER)
    """The binder's host:port."""
    scheduler_sharding_mode: Literal["none", "soft", "hard"] = "none"
    """With soft it prefers the nodes of its NodeShard, and with hard it uses no others."""
    scheduler_sharding_name: str = ""
    """The name of that NodeShard (default: the schedulerName of its pods)."""

    def sharding(self, default_name: str) -> Sharding:
        return Sharding(
            ShardingMode(self.scheduler_sharding_mode), self.scheduler_sharding_name or default_name
        )


def read_config_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LaharError(f"cannot read {path}: {error.strerror}") from None
