"""The router as a process. Any number may run."""

import socket
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

from pydantic import Field

from lahar.api.errors import LaharError
from lahar.api.models.values import checked
from lahar.runtime.home import API_KEY
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import SERVING_ROUTER, Settings, default_port
from lahar.runtime.tasks import until_first_ends
from lahar.runtime.tls import read_file
from lahar.runtime.web import serving_http
from lahar.serving.routing.scorers import DEFAULT_SCORERS, KV_CACHE_AWARE, read_weights
from lahar_serving.fetching import open_client
from lahar_serving.router.api import Api
from lahar_serving.router.cache_index import CacheIndex
from lahar_serving.router.dispatch import Dispatcher
from lahar_serving.router.keys import Keys
from lahar_serving.router.limits import Limits
from lahar_serving.router.watch import Watch


class RouterSettings(Settings):
    api_keys_file: Path | None = None
    """A key on each line. It is read again when it changes (default: $LAHAR_HOME/api-key)."""
    allow_requests_without_key: bool = False
    """Serve anyone who can reach the port."""
    engine_key_file: Path | None = None
    """The API key that engines want, if they do. A client's own never reaches them."""
    scorers: Annotated[str, checked(read_weights)] = DEFAULT_SCORERS
    """How an engine is chosen: names and weights, with commas between."""
    kv_cache_redis_url: str = Field(default="", repr=False)
    """For the scorer kvcache-aware: the Redis in which engines' sidecars list their blocks."""
    most_waiting_requests: int = Field(default=32, ge=1)
    """An engine with so many in its queue gets no more."""
    most_open_completions: int = Field(default=8192, ge=1)
    """How many requests one router has open; then 503."""
    stop_seconds: float = Field(default=1, ge=0.1)
    """How long open requests get to finish when the router is stopped."""


def _keys(host: Host[RouterSettings]) -> Keys | None:
    settings = host.settings
    if settings.allow_requests_without_key:
        if settings.api_keys_file:
            raise LaharError("--allow-requests-without-key would leave --api-keys-file unused")
        return None
    if not settings.api_keys_file:
        if settings.in_cluster:
            raise LaharError("--in-cluster needs --api-keys-file, or --allow-requests-without-key")
        host.home.token(API_KEY)
    return Keys(settings.api_keys_file or host.home.token_file(API_KEY))


async def _main(host: Host[RouterSettings]) -> None:
    settings, weights, headers = host.settings, read_weights(host.settings.scorers), {}
    if (KV_CACHE_AWARE in weights) != bool(settings.kv_cache_redis_url):
        raise LaharError(f"the scorer {KV_CACHE_AWARE} and --kv-cache-redis-url need each other")
    if file := settings.engine_key_file:
        headers["Authorization"] = f"Bearer {read_file(file).decode(errors='replace').strip()}"
    keys, port = _keys(host), settings.port or default_port(SERVING_ROUTER)
    async with AsyncExitStack() as cleanup:
        client, index = await cleanup.enter_async_context(open_client()), None
        if settings.kv_cache_redis_url:
            index = CacheIndex(settings.kv_cache_redis_url, client, headers)
            cleanup.push_async_callback(index.close)
        watch = Watch(host.store, f"{socket.gethostname()} {port}", client, headers)
        cleanup.push_async_callback(watch.close)
        dispatcher = Dispatcher(watch, client, weights, index, settings.most_waiting_requests)
        most_open = settings.most_open_completions
        app = Api(watch, dispatcher, Limits(host.store), keys, headers, most_open).application()

        async def serve() -> None:
            async with serving_http(app, settings, port, settings.stop_seconds):
                await host.serve()

        # The watch outlasts the last stream. A silent router's pods would be deleted under it.
        if await host.prepare(watch.load()):
            await until_first_ends(serve(), watch.run())


SERVICE = Service(SERVING_ROUTER, RouterSettings, _main, serves_grpc=False)
