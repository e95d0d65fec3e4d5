"""Pods that were committed together, and what must be done for their claims. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.api.kinds import VOLUME, VOLUME_CLAIM
from lahar.api.node_terms import reaches
from lahar.api.objects import Json, split_key
from lahar.api.storage import Storage
from lahar.api.volumes import BOUND_BY_CONTROLLER, SELECTED_NODE, Mount, Volume, VolumeClaim

NodeLabels = Mapping[str, Mapping[str, str]]


class VolumeError(Exception):
    """The pods will not get their volumes where they were placed. The message names the claim."""


class Patch(NamedTuple):
    """A merge patch that holds only for the version that it names."""

    claim: str
    kind: str
    key: str
    body: Json


@dataclass(slots=True)
class _Progress:
    users: dict[tuple[Mount, str], None] = field(default_factory=dict)  # Each with its node.
    patched: tuple[str, str] | None = None  # The key and version of the last patch.
    selected_at: str = ""  # Any later version of the claim that has no node has given it back.


class Cohort:
    def __init__(self, storage: Storage, nodes: NodeLabels) -> None:
        self.claims: dict[str, _Progress] = {}
        self.unbound: dict[str, None] = {}
        self.due: dict[str, None] = {}  # The claims that may have changed since `advance`.
        self._storage = storage
        self._nodes = nodes

    def add(self, mounts: tuple[Mount, ...], node: str) -> None:
        """Add pods in the order of their plan: then their claims choose as the scheduler's did."""
        for mount in sorted(mounts, key=lambda each: self._storage.choosiest_first(each.claim)):
            self.claims.setdefault(mount.claim, _Progress()).users[mount, node] = None
            self.unbound[mount.claim] = self.due[mount.claim] = None

    def advance(self) -> list[Patch]:
        """The writes that are due. None is made unless every claim has a prospect."""
        due, self.due = self.due, {}
        return [patch for key in due for patch in self._advance(key, self.claims[key])]

    def note_written(self, patch: Patch) -> None:
        if patch.kind == VOLUME_CLAIM:
            self.claims[patch.claim].selected_at = patch.body["metadata"]["resourceVersion"]

    def _advance(self, key: str, progress: _Progress) -> Iterator[Patch]:
        storage = self._storage
        for mount, node in progress.users:
            if fault := storage.fault_in(mount):
                raise VolumeError(fault)
            if node not in self._nodes:
                raise VolumeError(f"the node {node}, chosen for the volume claim {key}, has gone")
        claim, nodes = storage.claims[key], [node for _, node in progress.users]
        self.unbound[key] = None
        if storage.is_ready(key):
            self._check_reach(storage.volumes[claim.volume_name], claim, nodes)
            del self.unbound[key]
        elif claim.selected_node:
            progress.selected_at = claim.version
        elif patch := self._next_patch(claim, progress, nodes[0]):
            target = (patch.key, patch.body["metadata"]["resourceVersion"])
            if target != progress.patched:
                progress.patched = target
                yield patch

    def _check_reach(self, volume: Volume, claim: VolumeClaim, nodes: list[str]) -> None:
        for node in nodes:
            if not reaches(volume.affinity, self._nodes[node]):
                what = f"the volume {volume.name} of the claim {claim.key}"
                raise VolumeError(f"{what} does not reach the node {node}")

    def _next_patch(self, claim: VolumeClaim, progress: _Progress, node: str) -> Patch | None:
        storage, labels = self._storage, self._nodes[node]
        if not (storage_class := storage.class_waiting_for_pod(claim)):
            return None
        if progress.selected_at == claim.version:
            return None  # The mirror has yet to show the selection.
        if progress.selected_at and not storage.volume_of(claim):
            raise VolumeError(
                f"the provisioner {storage_class.provisioner} could not make a volume "
                f"for the claim {claim.key} on the node {node}"
            )
        storage.promise(claim, labels)
        if volume := storage.volume_of(claim):
            return None if volume.claim else _reserve(volume, claim)
        if not reaches(storage_class.reach, labels):
            raise VolumeError(f"no free volume on the node {node} suits the claim {claim.key}")
        metadata = {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: node}}
        return Patch(claim.key, VOLUME_CLAIM, claim.key, {"metadata": metadata})


def _reserve(volume: Volume, claim: VolumeClaim) -> Patch:
    """Half of a binding. Kubernetes' volume controller makes the other half."""
    namespace, name = split_key(claim.key)
    reference = {
        "apiVersion": "v1",
        "kind": VOLUME_CLAIM,
        "namespace": namespace,
        "name": name,
        "uid": claim.uid,
    }
    metadata = {"resourceVersion": volume.version, "annotations": {BOUND_BY_CONTROLLER: "yes"}}
    return Patch(
        claim.key, VOLUME, volume.name, {"metadata": metadata, "spec": {"claimRef": reference}}
    )
