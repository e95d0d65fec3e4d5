"""A watch that misses no object's last state, whatever restarts or expires meanwhile."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import orjson

from lahar.api.objects import Json, key_of, version_of
from lahar.client.errors import CursorExpiredError
from lahar.client.session import Session
from lahar.client.values import WatchEvent
from lahar.v1.gateway_pb2 import WatchRequest, WatchResponse


async def follow(
    session: Session, request: WatchRequest, deadline: float | None = None
) -> AsyncGenerator[WatchEvent, None]:
    # What came before a caller's own cursor is unknown here, so a new list could not be compared.
    can_list_again = not request.cursor
    view = _View(request)
    while True:
        try:
            async with aclosing(session.stream("Watch", view.next_request, deadline)) as responses:
                async for response in responses:
                    for event in view.events_in(response):
                        yield event
        except CursorExpiredError:
            if not can_list_again:
                raise
            request.cursor = ""


class _View:
    """What the caller has been told, so that a second list can be told as changes to it."""

    def __init__(self, request: WatchRequest) -> None:
        self._request = request
        self._known: dict[str, str] = {}  # As JSON text, which is several times smaller.
        self._unlisted: set[str] = set()

    def next_request(self) -> WatchRequest:
        self._unlisted = set() if self._request.cursor else set(self._known)
        return self._request

    def events_in(self, response: WatchResponse) -> Iterator[WatchEvent]:
        listing = not self._request.cursor
        self._request.cursor = cursor = response.cursor
        if response.type == WatchResponse.TYPE_BOOKMARK:
            for key in sorted(self._unlisted):
                yield WatchEvent("DELETED", orjson.loads(self._known.pop(key)), "")
            self._unlisted.clear()
            yield WatchEvent("BOOKMARK", {}, cursor)
            return

        obj = orjson.loads(response.json)
        key = key_of(obj)
        if response.type == WatchResponse.TYPE_DELETED:
            self._known.pop(key, None)
            yield WatchEvent("DELETED", obj, cursor)
            return

        before = self._known.get(key)
        self._known[key] = response.json
        self._unlisted.discard(key)
        if listing and before:
            yield from _changes_between(orjson.loads(before), obj)
        else:
            added = response.type == WatchResponse.TYPE_ADDED
            yield WatchEvent("ADDED" if added else "MODIFIED", obj, cursor)


def _changes_between(before: Json, after: Json) -> Iterator[WatchEvent]:
    if before["metadata"]["uid"] != after["metadata"]["uid"]:
        yield WatchEvent("DELETED", before, "")
        yield WatchEvent("ADDED", after, "")
    elif version_of(before) != version_of(after):
        yield WatchEvent("MODIFIED", after, "")
