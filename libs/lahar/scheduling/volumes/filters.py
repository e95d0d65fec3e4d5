"""The nodes that a pod's claims rule out. The pod must have passed `review_claims`."""

from collections.abc import Iterator

import numpy as np

from lahar.api.node_terms import ANYWHERE, only_node
from lahar.api.quantity import format_bytes
from lahar.api.resources import Amounts, add
from lahar.api.volumes import Attachment, StorageClass, Volume, VolumeClaim
from lahar.scheduling.arrays import Mask
from lahar.scheduling.extension_points import Rejection, Rule
from lahar.scheduling.neighbours import per_row
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Pod
from lahar.scheduling.selection import Selection
from lahar.scheduling.state import ClusterState


class VolumeFilters:
    def __init__(self, state: ClusterState, policy: Policy) -> None:
        self._minds_zones = Rule.VOLUME_ZONES not in policy.unenforced
        self._minds_limits = Rule.ATTACH_LIMITS not in policy.unenforced
        self._nodes = state.nodes
        self._volumes = state.volumes
        self._storage = state.volumes.storage

    def reject(self, pod: Pod, trial: Selection) -> list[Rejection]:
        return [*self.out_of_reach(pod), *self._taken(pod, trial)]

    def out_of_reach(self, pod: Pod) -> Iterator[Rejection]:
        """The part of `reject` that no work's end would change."""
        storage, choosing = self._storage, []
        for claim in (storage.claims[mount.claim] for mount in pod.mounts):
            if volume := storage.volume_of(claim):
                yield from self._away_from(volume, claim)
            elif not claim.selected_node and not self._volumes.uses[claim.key].rows:
                choosing.append(claim)
            else:
                yield from self._away_from_selection(claim)
        for claim in choosing:
            rivals = sum(claim.want.is_met_by_any_for(each.want) for each in choosing)
            yield from self._unserved(claim, self._volumes.free.count(claim.want) < rivals)

    def _away_from(self, volume: Volume, claim: VolumeClaim) -> Iterator[Rejection]:
        what = f"the volume {volume.name} of the claim {claim.key}"
        if volume.affinity != ANYWHERE:
            yield Rejection(f"out of reach of {what}", ~self._nodes.within(volume.affinity))
        if volume.zones != ANYWHERE and self._minds_zones:
            yield Rejection(f"not in the zone of {what}", ~self._nodes.within(volume.zones))

    def _away_from_selection(self, claim: VolumeClaim) -> Iterator[Rejection]:
        """For a claim whose volume is being made. The binder checks how far it reaches then."""
        yield self._outside_topologies(claim, self._nodes.exists)
        if claim.selected_node and claim.is_for_one_node:
            cause = f"not the node selected for the claim {claim.key}"
            yield Rejection(cause, ~self._nodes.within(only_node(claim.selected_node)))

    def _unserved(self, claim: VolumeClaim, lacking: Mask) -> Iterator[Rejection]:
        """Of the nodes that lack a free volume, those for which none can be made."""
        found, want = self._class_of(claim), claim.want
        what = (
            f"{format_bytes(want.size)} of the class {want.storage_class} for the claim {claim.key}"
        )
        if not found.provisioner:
            yield Rejection(f"no free volume with {what}", lacking)
            return
        yield self._outside_topologies(claim, lacking)
        if found.provisioner in self._volumes.drivers_with_pools:
            is_short = self._volumes.pools.count(want) < 1
            yield Rejection(f"no capacity to make {what}", lacking & is_short)

    def _outside_topologies(self, claim: VolumeClaim, among: Mask) -> Rejection:
        cause = f"not in the allowedTopologies of the class of the claim {claim.key}"
        return Rejection(cause, among & ~self._nodes.within(self._class_of(claim).reach))

    def _taken(self, pod: Pod, trial: Selection) -> Iterator[Rejection]:
        volumes = self._volumes
        by_driver: dict[str, set[Attachment]] = {}
        for key, _ in pod.mounts:
            claim, use = self._storage.claims[key], volumes.uses[key]
            if claim.is_for_one_pod and use.rows:
                cause = f"another pod has the ReadWriteOncePod claim {key}"
                yield Rejection(cause, self._nodes.exists)
            elif claim.is_for_one_node and not claim.is_bound and len(use.pods) > 1:
                yield self._apart_from_sharers(claim, trial)
            for attachment in volumes.limited_attachments(key):
                by_driver.setdefault(attachment.driver, set()).add(attachment)
        for driver, attachments in by_driver.items() if self._minds_limits else ():
            overfull = volumes.attachments.overfull_with(driver, attachments)
            yield Rejection(f"at its limit of {driver} volumes", overfull)

    def _apart_from_sharers(self, claim: VolumeClaim, trial: Selection) -> Rejection:
        """The first pod of such a claim decides the node for all, so it must leave them room."""
        nodes, use = self._nodes, self._volumes.uses[claim.key]
        sharers = f"the pods that share the unbound claim {claim.key}, which is for one node"
        if use.rows:
            return Rejection(f"away from {sharers}", per_row(use.rows, nodes.size) < 1)
        asked: Amounts = {}
        for batch, pods in trial.items():
            add(asked, batch.shape.request, sum(each in use.pods for each in pods))
        is_short = nodes.slots(asked) < 1 if asked else np.zeros(nodes.size, bool)
        return Rejection(f"too little room for all {sharers}", is_short)

    def _class_of(self, claim: VolumeClaim) -> StorageClass:
        return self._storage.classes[claim.want.storage_class]
