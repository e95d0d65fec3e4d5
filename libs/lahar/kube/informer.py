"""Reading and writing an API server with no mirror between, for one that no scheduler runs on."""

import asyncio
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus

import structlog

from lahar.api.changes import Change
from lahar.api.errors import LaharError
from lahar.api.kinds import ALL_KINDS
from lahar.api.objects import Json, key_of, version_of
from lahar.kube.api import ApiError, KubeApi, watch_events
from lahar.kube.paths import collection_path
from lahar.kube.writes import Written
from lahar.store.errors import UnavailableError

Shape = Callable[[Json], Json]

# Short enough that a dead connection is noticed by the client's read timeout.
_WATCH_SECONDS = (45, 60)
_PAUSE = 1.0
# After this a writer goes on from an older view. Its preconditions keep that safe.
_PATIENCE = 10.0

log = structlog.get_logger()


class Informer:
    """Lists and watches some kinds. `read` gives nothing until all of them are listed."""

    revision = 0  # Its writers wait in `until_seen`.

    def __init__(self, kube: KubeApi, shapes: Mapping[str, Shape], optional: Sequence[str]) -> None:
        """A server that lacks an `optional` kind counts as having none of it."""
        self._kube, self._shapes, self._optional = kube, shapes, optional
        self._known: dict[str, dict[str, tuple[str, str]]] = {kind: {} for kind in shapes}
        self._versions: dict[str, int] = {}  # Of the kinds that have been listed.
        self._unread: dict[tuple[str, str, str], Change] = {}
        self._progress = asyncio.Condition()
        self._news = asyncio.Event()

    async def run(self) -> None:
        """Raises LaharError only if the server refuses the first listing of a kind."""
        async with asyncio.TaskGroup() as group:
            for kind in self._shapes:
                group.create_task(self._follow(kind))

    async def read(self, wait: float) -> Iterator[Change]:
        async with self._progress:
            await self._progress.wait_for(lambda: len(self._versions) == len(self._shapes))
        with suppress(TimeoutError):
            async with asyncio.timeout(max(wait, 0.001)):
                await self._news.wait()
        self._news.clear()
        unread, self._unread = self._unread, {}
        return iter(unread.values())

    def interrupt(self) -> None:
        self._news.set()

    async def until_seen(self, results: Sequence[Written]) -> None:
        def has_all() -> bool:
            return all(
                each.version <= self._versions.get(each.kind, each.version) for each in results
            )

        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE), self._progress:
                await self._progress.wait_for(has_all)

    async def _follow(self, kind: str) -> None:
        version, told = "", ""
        while True:
            try:
                version, told = await self._watch(kind, version or await self._list(kind)), ""
                continue
            except UnavailableError as error:
                trouble: LaharError = error
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND and kind in self._optional:
                    await self._replace_all(kind, [], "0")
                elif kind not in self._versions and error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    listed = f"{ALL_KINDS[kind].plural}.{ALL_KINDS[kind].group}"
                    raise LaharError(f"cannot list {listed}: {error}") from None
                trouble = error
            if told != (told := str(trouble)):
                log.info("listing again", kind=kind, cause=told)
            version = ""
            await asyncio.sleep(_PAUSE)

    async def _list(self, kind: str) -> str:
        pages = [page async for page in self._kube.pages(collection_path(kind))]
        objects = [obj for page in pages for obj in page["items"] or ()]
        await self._replace_all(kind, objects, version := version_of(pages[0]))
        return version

    async def _replace_all(self, kind: str, objects: list[Json], version: str) -> None:
        for key in self._known[kind].keys() - set(map(key_of, objects)):
            self._gone(kind, key)
        for obj in objects:
            self._changed(kind, obj)
        await self._reach(kind, version)

    async def _watch(self, kind: str, version: str) -> str:
        seconds = str(random.randint(*_WATCH_SECONDS))
        params = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        async with self._kube.stream(
            collection_path(kind), params | {"resourceVersion": version}
        ) as stream:
            async for events in watch_events(stream):
                for change, obj in ((each["type"], each["object"]) for each in events):
                    if change == "ERROR":
                        raise ApiError(obj.get("code", HTTPStatus.GONE), obj.get("message", ""))
                    version = version_of(obj)
                    if change == "DELETED":
                        self._gone(kind, key_of(obj))
                    elif change != "BOOKMARK":
                        self._changed(kind, obj)
                await self._reach(kind, version)
        return version

    def _changed(self, kind: str, obj: Json) -> None:
        key, uid = key_of(obj), obj["metadata"]["uid"]
        if (known := self._known[kind].get(key)) == (uid, version_of(obj)):
            return
        if known and known[0] != uid:
            self._gone(kind, key)
        self._known[kind][key] = uid, version_of(obj)
        obj["metadata"].pop("managedFields", None)
        whole = obj | {"apiVersion": ALL_KINDS[kind].api_version, "kind": ALL_KINDS[kind].api_name}
        self._unread[kind, key, uid] = Change(kind, key, lambda: self._shapes[kind](whole))

    def _gone(self, kind: str, key: str) -> None:
        if known := self._known[kind].pop(key, None):
            tombstone = {"metadata": {"uid": known[0]}}
            self._unread[kind, key, known[0]] = Change(kind, key, tombstone, deleted=True)

    async def _reach(self, kind: str, version: str) -> None:
        self._versions[kind] = int(version)
        if self._unread:
            self._news.set()
        async with self._progress:
            self._progress.notify_all()
