"""List, then watch: how one kind gets from the API server into the mirror."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus

import structlog
from prometheus_client import Counter

from lahar.api.errors import LaharError
from lahar.api.kinds import ALL_KINDS
from lahar.api.objects import Json, key_of, version_of
from lahar.kube.api import JSON, METADATA, METADATA_LIST, ApiError, KubeApi, watch_events
from lahar.kube.paths import collection_path
from lahar.store.errors import UnavailableError
from lahar.store.writer import Operation
from lahar_kube_sync.differences import Differences
from lahar_kube_sync.sources import Source

Write = Callable[[str, Sequence[Operation], str | None], Awaitable[None]]
Barrier = Callable[[Sequence[Json]], Awaitable[None]]

# Short enough that a dead connection is noticed by the client's read timeout.
_WATCH_SECONDS = (45, 60)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
# A server that was restored from a backup never reaches the watch's version, and only times out.
_LIST_AFTER_FAILURES = 3
# Every write wakes every reader of the store. So after one, events gather for a moment, which grows
# for as long as they keep coming.
_SHORTEST_GATHERING, _LONGEST_GATHERING, _GATHERING_SHARE = 0.005, 0.1, 0.1
_LISTS = Counter("lahar_kube_lists", "Times that a kind was listed", ["kind"])

log = structlog.get_logger()


class Reflector:
    """`barrier` is shown the objects, and may hold them back, before they are mirrored."""

    def __init__(self, kube: KubeApi, source: Source, mirrored: Differences, write: Write) -> None:
        self.mirrored = mirrored
        self.barrier: Barrier | None = None
        self.is_current = asyncio.Event()
        self._kube = kube
        self._source = source
        self._write = write
        self._path = collection_path(source.kind)
        self._version: str | None = None

    async def run(self) -> None:
        """Raises LaharError only if the server refuses the first listing."""
        failures, has_worked = 0, False
        while True:
            try:
                await self._watch(self._version or await self._list())
            except (ApiError, UnavailableError) as error:
                if self.is_current.is_set():
                    failures, has_worked = 0, True
                status = error.status if isinstance(error, ApiError) else None
                if status == HTTPStatus.NOT_FOUND and self._source.is_optional:
                    await self._go_without()
                    continue
                self.is_current.clear()
                if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND) and not has_worked:
                    raise LaharError(self._explain(error, status)) from None
                failures += 1
                if status or failures >= _LIST_AFTER_FAILURES:
                    self._version = None
                # That the server is away is said once, by whoever renews the Lease.
                if status and failures == _LIST_AFTER_FAILURES:
                    log.warning("cannot follow", kind=self._source.kind, cause=str(error))
                await asyncio.sleep(min(_FIRST_PAUSE * 2 ** min(failures - 1, 10), _LONGEST_PAUSE))

    async def _go_without(self) -> None:
        """Its CRD is not there, and may be installed at any time."""
        self._version = None
        if gone := self.mirrored.all_but(()):
            await self._write(self._source.kind, gone, None)
        if not self.is_current.is_set():
            log.info("the cluster has no such CRD", kind=self._source.kind)
        self.is_current.set()
        await asyncio.sleep(_LONGEST_PAUSE)

    async def _list(self) -> str:
        kind, version = self._source.kind, ""
        listed: set[str] = set()
        accept = METADATA_LIST if self._source.is_metadata_only else JSON
        async for page in self._kube.pages(self._path, accept=accept):
            if not version:
                _LISTS.labels(kind).inc()
            version, objects = version_of(page), page["items"] or ()
            listed.update(map(key_of, objects))
            if self.barrier:
                await self.barrier(objects)
            await self._write(kind, list(filter(None, map(self.mirrored.changed, objects))), None)
        await self._write(kind, self.mirrored.all_but(listed), version)
        self._version = version
        return version

    async def _watch(self, version: str) -> None:
        params = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(*_WATCH_SECONDS)),
        }
        accept = METADATA if self._source.is_metadata_only else JSON
        async with self._kube.stream(self._path, params, accept) as stream:
            self.is_current.set()
            busy_since = gathered_at = 0.0
            async for events in watch_events(stream):
                if (now := time.monotonic()) - gathered_at > _SHORTEST_GATHERING:
                    busy_since = now
                await self._mirror([event for event in events if event["type"] != "ERROR"])
                if events[-1]["type"] == "ERROR":
                    failure = events[-1]["object"]
                    raise ApiError(failure.get("code", HTTPStatus.GONE), failure.get("message", ""))
                pause = _SHORTEST_GATHERING + _GATHERING_SHARE * (now - busy_since)
                await asyncio.sleep(min(pause, _LONGEST_GATHERING))
                gathered_at = time.monotonic()

    async def _mirror(self, events: Sequence[Json]) -> None:
        if not events:
            return
        version, ops = version_of(events[-1]["object"]), []
        if self.barrier:
            await self.barrier([e["object"] for e in events if e["type"] in ("ADDED", "MODIFIED")])
        for event in events:
            if event["type"] == "DELETED":
                ops.append(self.mirrored.deleted(key_of(event["object"])))
            elif event["type"] != "BOOKMARK":
                ops.append(self.mirrored.changed(event["object"]))
        await self._write(self._source.kind, list(filter(None, ops)), version)
        self._version = version

    def _explain(self, error: LaharError, status: int) -> str:
        kind = ALL_KINDS[self._source.kind]
        if status == HTTPStatus.NOT_FOUND and kind.group.endswith("volcano.sh"):
            install = "lahar crds | kubectl apply --server-side -f -"
            return (
                f"the cluster has no {kind.plural}.{kind.group}; install the CRDs with `{install}`"
            )
        return f"cannot mirror {kind.plural}: {error}"
