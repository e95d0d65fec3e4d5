"""Keeping a router's table current: from the store, and from the engines themselves."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import aiohttp
import orjson
import structlog
from prometheus_client import Gauge

from lahar.api.errors import LaharError
from lahar.runtime.driver import catch_up
from lahar.runtime.tasks import until_first_ends
from lahar.serving.exposition import Page, read_page
from lahar.serving.routing.engines import SERIES, Engine
from lahar.serving.routing.table import Table
from lahar.store.connection import Store
from lahar.store.errors import StoreReplacedError, UnavailableError
from lahar.store.feed import Feed
from lahar.store.serving import REPORT_EVERY, report_drained, withdraw_router
from lahar.store.snapshot import Snapshot
from lahar_serving.fetching import FetchError, fetch

_BETWEEN_LOOKS = 0.1
_BETWEEN_SCRAPES, _SCRAPE_SECONDS, _SCRAPES_PER_LISTING = 1.0, 3.0, 5
_ENGINES = Gauge("lahar_serving_engines", "Engines that a router knows", ["state"])

log = structlog.get_logger()


class Watch:
    def __init__(
        self, store: Store, name: str, client: aiohttp.ClientSession, headers: Mapping[str, str]
    ) -> None:
        self.table = Table(log.warning)
        self.busy: Counter[str] = Counter()  # Open requests, by the pod's UID.
        self._store = store
        self._name = name
        self._client = client
        self._headers = headers
        self._feed: Feed | None = None
        self._scrapers: dict[Engine, asyncio.Task[None]] = {}
        self._unheard: set[Engine] = set()

    async def load(self) -> None:
        """Returns once it would route as well as a router that has been running."""
        await self._list()
        await report_drained(self._store, self._name, ())
        self._mind_engines()
        while self._unheard:  # noqa: ASYNC110
            await asyncio.sleep(_BETWEEN_LOOKS / 5)

    async def run(self) -> None:
        await until_first_ends(self._follow(), self._report())

    async def close(self) -> None:
        for task in self._scrapers.values():
            task.cancel()
        with suppress(LaharError, TimeoutError):
            async with asyncio.timeout(0.5):
                await withdraw_router(self._store, self._name)

    async def _list(self) -> None:
        table = Table(log.warning, self.table)
        self._feed = Feed(Snapshot(self._store), table.kinds)
        await catch_up(self._feed, table.observe, 0, 0.0)
        table.forget_the_earlier()
        self.table = table

    async def _follow(self) -> None:
        """While Redis is away or rebuilt it serves from its last table, and cuts no stream."""
        while True:
            try:
                if not self._feed:
                    await self._store.join_mirror()
                    await self._list()
                assert self._feed
                await catch_up(self._feed, self.table.observe, 0, None)
            except StoreReplacedError:
                if not self._store.is_mirror:
                    raise
                self._feed = None

    async def _report(self) -> None:
        told, told_at = set[str](), 0.0
        while True:
            await asyncio.sleep(_BETWEEN_LOOKS)
            self._mind_engines()
            drained = self.table.draining - self.busy.keys()
            if drained != told or time.monotonic() > told_at + REPORT_EVERY:
                with suppress(UnavailableError, TimeoutError):
                    async with asyncio.timeout(REPORT_EVERY):
                        await report_drained(self._store, self._name, drained)
                    told, told_at = drained, time.monotonic()

    def _mind_engines(self) -> None:
        wanted = {each for each in self.table.engines() if each.is_wanted}
        for engine in self._scrapers.keys() - wanted:
            self._scrapers.pop(engine).cancel()
        for engine in wanted - self._scrapers.keys():
            self._unheard.add(engine)
            self._scrapers[engine] = asyncio.create_task(self._scrape_for_ever(engine))
        self._unheard &= wanted
        alive = sum(each.is_alive for each in wanted)
        _ENGINES.labels("alive").set(alive)
        _ENGINES.labels("silent").set(len(wanted) - alive)

    async def _scrape_for_ever(self, engine: Engine) -> None:
        for turn in range(2**63):
            await self._scrape(engine)
            has_adapters = any(
                route.model != name for name, (route, *_) in self.table.models.items()
            )
            if engine.is_alive and has_adapters and not turn % _SCRAPES_PER_LISTING:
                await self._list_adapters(engine)
            self._unheard.discard(engine)
            await asyncio.sleep(_BETWEEN_SCRAPES if engine.is_alive else _BETWEEN_SCRAPES / 4)

    async def _scrape(self, engine: Engine) -> None:
        """An engine with no metrics is alive too, if it answers at all."""
        page, was_open = Page(), engine.open
        try:
            body = await self._get(engine, "/metrics")
            page = read_page(body.decode(errors="replace"), SERIES)
        except FetchError as error:
            if error.status in (0, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE):
                return drop(engine, str(error))
        except ValueError:
            pass
        if not engine.is_alive:
            log.info("an engine joins the rotation", pod=engine.key)
        return engine.hear(page, max(was_open, engine.open))

    async def _list_adapters(self, engine: Engine) -> None:
        with suppress(FetchError, ValueError, LookupError, TypeError):
            listed = orjson.loads(await self._get(engine, "/v1/models"))["data"]
            engine.adapters = frozenset(each["id"] for each in listed)

    async def _get(self, engine: Engine, path: str) -> bytes:
        return await fetch(self._client, engine.url + path, _SCRAPE_SECONDS, headers=self._headers)


def drop(engine: Engine, cause: str) -> None:
    """Until it answers a scrape."""
    if engine.is_alive:
        log.warning("an engine leaves the rotation", pod=engine.key, cause=cause)
    engine.is_alive = False
