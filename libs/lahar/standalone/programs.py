"""Finding the Redis server."""

import shutil
from pathlib import Path


def find_redis_server() -> Path:
    return Path(shutil.which("redis-server") or "redis-server")
