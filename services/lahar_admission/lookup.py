"""Reading what admission asks for from the API server.

Nothing is cached: a job must see the queue that stands before it in the same file.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from lahar.api.admission import Objects
from lahar.api.admission.unvetted import vetted
from lahar.api.kinds import HYPER_NODE, QUEUE
from lahar.api.objects import Json, key_of
from lahar.kube.api import KubeApi
from lahar.kube.paths import collection_path, object_path
from lahar.store.batching import Batcher

# Less than a webhook's usual ten seconds, so that the user hears the cause.
DEADLINE = 8


class Lookup:
    def __init__(self, kube: KubeApi) -> None:
        self._kube = kube
        self._lists = {kind: Batcher(partial(self._list, kind)) for kind in (QUEUE, HYPER_NODE)}

    async def fetch(self, references: Iterable[tuple[str, str | None]]) -> Objects:
        """The objects of these kinds and keys that exist. Of queues and HyperNodes, all come.

        Those are vetted, or one that came in malformed would have all others refused.
        """
        found: dict[str, dict[str, Json]] = defaultdict(dict)
        for kind, key in set(references):
            if kind in self._lists:
                found[kind] = await self._lists[kind].ask(None)
            elif key and (obj := await self._kube.get(object_path(kind, key))):
                found[kind][key] = obj
        return found

    async def _list(self, kind: str, askers: list[None]) -> list[dict[str, Json]]:
        # A list that hangs would hold up all the lists after it.
        async with asyncio.timeout(DEADLINE):
            pages = self._kube.pages(collection_path(kind))
            listed = {key_of(each): vetted(each) async for page in pages for each in page["items"]}
        return [listed] * len(askers)
