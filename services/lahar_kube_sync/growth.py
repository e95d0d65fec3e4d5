"""Keeps a running gang's new pods out of the mirror until their PodGroup there is up to date.

Watches have no order among them. If an operator raises a minimum and then adds pods, the pods may
come first, and would be placed one by one as spare members of the smaller gang.
"""

import asyncio
import time
from collections.abc import Sequence

from lahar.api.jobs import job_of
from lahar.api.kinds import POD_GROUP
from lahar.api.objects import Json, version_of
from lahar.api.pods import group_key_of, node_of
from lahar.kube.api import KubeApi
from lahar.kube.paths import object_path
from lahar_kube_sync.differences import Differences

# All other pods wait meanwhile, so this gives up on a watch that is far behind.
_PATIENCE = 5.0
_POLL = 0.005


class GrowthBarrier:
    def __init__(self, kube: KubeApi, groups: Differences, groups_current: asyncio.Event) -> None:
        self._kube = kube
        self._groups = groups
        self._groups_current = groups_current
        self._started: set[str] = set()  # The groups that have had a pod on a node.
        self._pruned_at = 0

    async def __call__(self, pods: Sequence[Json]) -> None:
        growing = set()
        for pod in pods:
            # Lahar's job controller sees its PodGroup in the mirror before it makes pods.
            if (group := group_key_of(pod)) and not job_of(pod):
                if node_of(pod):
                    self._started.add(group)
                elif group in self._started and self._groups.version_of(group):
                    growing.add(group)
        if growing:
            await asyncio.gather(*map(self._until_mirrored, growing))
        if self._groups_current.is_set() and len(self._started) > 2 * self._pruned_at:
            self._started = set(filter(self._groups.version_of, self._started))
            self._pruned_at = len(self._started)

    async def _until_mirrored(self, key: str) -> None:
        group = await self._kube.get(object_path(POD_GROUP, key))
        deadline = time.monotonic() + _PATIENCE
        while group and 0 < self._groups.version_of(key) < int(version_of(group)):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(_POLL)
