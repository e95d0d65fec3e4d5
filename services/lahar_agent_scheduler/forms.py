"""Remembering what admission made of a request, so that the like ones after it are spared that."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from lahar.api.errors import LaharError
from lahar.runtime.callers import KubeUser
from lahar.v1 import agent_pb2 as pb
from lahar_agent_scheduler.back_end import BackEnd
from lahar_agent_scheduler.calls import Form
from lahar_agent_scheduler.drafting import draft_pod

FormKey = tuple[str, str, bytes | str]  # The caller's token, the namespace, and the pod.

_MOST_FORMS = 1024
_MOST_BYTES = 16 * 2**20
# Admitting more than this would hold up the other requests.
_LARGE = 16 * 2**10


@dataclass(slots=True)
class _Entry:
    until: float
    admission: asyncio.Task[Form | LaharError]
    form: Form | None = None
    askers: int = 0


def key_of(request: pb.PlaceRequest, user: KubeUser | None) -> FormKey:
    pod = (
        request.pod.SerializeToString(deterministic=True)
        if request.HasField("pod")
        else request.manifest
    )
    return user.token if user else "", request.namespace, pod


class Forms:
    def __init__(self, back_end: BackEnd, *, on_kubernetes: bool) -> None:
        self._back_end = back_end
        self._on_kubernetes = on_kubernetes
        self._entries: dict[FormKey, _Entry] = {}  # In the order of their expiry.
        self._bytes = 0

    def known(self, key: FormKey, now: float) -> Form | None:
        entry = self._entries.get(key)
        return entry.form if entry and now < entry.until else None

    async def admit(self, key: FormKey, request: pb.PlaceRequest, user: KubeUser | None) -> Form:
        """Like requests that come meanwhile share one admission. A refusal is not remembered."""
        now = time.time()
        self._evict(now)
        if not (entry := self._entries.get(key)):
            admission = asyncio.create_task(self._admit(request, user, len(key[2]) > _LARGE))
            entry = self._entries[key] = _Entry(now + self._back_end.form_seconds, admission)
            self._bytes += len(key[2])
        entry.askers += 1
        try:
            result = await asyncio.shield(entry.admission)
            if isinstance(result, LaharError):
                raise result.with_traceback(None)
            entry.form = result
            return result
        finally:
            entry.askers -= 1
            # An admission that nobody waits for would escape the bound on open requests.
            if not entry.askers and not entry.form:
                entry.admission.cancel()
                if self._entries.get(key) is entry:
                    self._forget(key)

    async def _admit(
        self, request: pb.PlaceRequest, user: KubeUser | None, is_large: bool
    ) -> Form | LaharError:
        """A failure is returned, since all who asked may have left by then."""
        drafting = partial(draft_pod, request, on_kubernetes=self._on_kubernetes)
        try:
            drafted = await asyncio.to_thread(drafting) if is_large else drafting()
            return await self._back_end.admit(drafted, user)
        except LaharError as error:
            return error

    def _evict(self, now: float) -> None:
        while entries := self._entries:
            oldest = next(iter(entries))
            is_full = len(entries) >= _MOST_FORMS or self._bytes > _MOST_BYTES
            if not is_full and now < entries[oldest].until:
                return
            self._forget(oldest)

    def _forget(self, key: FormKey) -> None:
        del self._entries[key]
        self._bytes -= len(key[2])
