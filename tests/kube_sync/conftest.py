"""A mirror on a real Redis, with the queue `default` and the node `a`, which has one CPU."""

import copy
import itertools

import pytest

from lahar.api.objects import key_of
from lahar.store.connection import Store
from lahar.store.leases import Lease
from lahar.store.mirror import Mirror
from lahar_kube_sync.differences import Differences
from lahar_kube_sync.sources import SOURCES
from tests.store.site import Site
from tests.support.objects import node, queue


class Mirrored(Site):
    def __init__(self, store, fence, mirror):
        super().__init__(store, fence)
        self.mirror = mirror
        self._kinds = {source.kind: Differences(source, {}) for source in SOURCES}
        self._versions = itertools.count(100)

    async def see(self, *objects, **metadata):
        for obj in map(copy.deepcopy, objects):
            version = str(next(self._versions))
            identity = {"uid": f"uid-{key_of(obj)}", "resourceVersion": version, "generation": 1}
            obj["metadata"] |= identity | metadata
            kind = obj["kind"]
            await self.mirror.write(
                kind, list(filter(None, [self._kinds[kind].changed(obj)])), version
            )
        return version

    async def holders(self):
        return set((await self.contents("ledger:")).get("charges", ()))


@pytest.fixture
async def site(redis_url, key_prefix):
    store = await Store.open(redis_url, key_prefix, is_mirror=True)
    mirror = Mirror(store)
    await mirror.begin("first")
    await mirror.vouch(600)
    site = Mirrored(store, await Lease(store, "test", "holder", ttl=600).acquire(), mirror)
    await site.see(queue("default"), node("a", cpu=1))
    yield site
    await store.close()
