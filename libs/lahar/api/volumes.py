"""Claims, volumes and storage classes, as the records that scheduling and binding read."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lahar.api.node_terms import ANYWHERE, NOWHERE, Reach, node_term, within_both
from lahar.api.objects import (
    Json,
    annotations_of,
    controller_of,
    key_of,
    labels_of,
    make_key,
    version_of,
)
from lahar.api.resources import amount_of
from lahar.api.selectors import Requirement, Selector, selector_of

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
CLAIM_SOURCES = ("persistentVolumeClaim", "ephemeral")

_OLD_CLASS_NAME = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ATTACHED_PREFIX = "kubernetes.io/csi/"
_NEWER_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_LABELS = (*_NEWER_LABELS, *_NEWER_LABELS.values())
_IN_NO_ZONE = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)


class _InTree(NamedTuple):
    provisioner: str
    disk_field: str
    driver: str


# The kinds of disk that were built into Kubernetes, and that CSI drivers now attach.
IN_TREE_DISKS = {
    "awsElasticBlockStore": _InTree("kubernetes.io/aws-ebs", "volumeID", "ebs.csi.aws.com"),
    "azureDisk": _InTree("kubernetes.io/azure-disk", "diskURI", "disk.csi.azure.com"),
    "cinder": _InTree("kubernetes.io/cinder", "volumeID", "cinder.csi.openstack.org"),
    "gcePersistentDisk": _InTree("kubernetes.io/gce-pd", "pdName", "pd.csi.storage.gke.io"),
    "portworxVolume": _InTree("kubernetes.io/portworx-volume", "volumeID", "pxd.portworx.com"),
}
_SUCCESSORS = {each.provisioner: each.driver for each in IN_TREE_DISKS.values()}


class Mount(NamedTuple):
    """A pod's use of a claim."""

    claim: str
    owner_uid: str = ""  # The pod's, if the claim is made for it alone.


class Attachment(NamedTuple):
    """What takes one of a node's places for the driver, however many pods there use it."""

    driver: str
    disk: str


class Want(NamedTuple):
    """What a claim asks of a volume."""

    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector

    def is_met_by_any_for(self, other: "Want") -> bool:
        """Whether every volume that suits the other would suit this too."""
        return (
            (self.storage_class, self.volume_mode, self.attributes_class)
            == (other.storage_class, other.volume_mode, other.attributes_class)
            and self.size <= other.size
            and self.access_modes <= other.access_modes
            and set(self.selector.requirements) <= set(other.selector.requirements)
        )


@dataclass(frozen=True, slots=True)
class VolumeClaim:
    key: str
    uid: str
    version: str = field(compare=False)
    owner_uid: str
    want: Want
    volume_name: str
    selected_node: str
    is_bound: bool
    is_lost: bool
    is_deleted: bool

    @property
    def is_for_one_pod(self) -> bool:
        return "ReadWriteOncePod" in self.want.access_modes

    @property
    def is_for_one_node(self) -> bool:
        return self.want.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    version: str = field(compare=False)
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    labels: dict[str, str]
    affinity: Reach
    zones: Reach  # What its zone and region labels allow.
    attachment: Attachment | None
    claim: str  # The key of the claim that it names.
    claim_uid: str
    is_available: bool

    @property
    def reach(self) -> Reach:
        return within_both(self.affinity, self.zones)

    def suits(self, want: Want) -> bool:
        return (
            (self.storage_class, self.volume_mode, self.attributes_class)
            == (want.storage_class, want.volume_mode, want.attributes_class)
            and self.size >= want.size
            and self.access_modes >= want.access_modes
            and want.selector.matches(self.labels)
        )

    def is_kept_for(self, claim: VolumeClaim) -> bool:
        """Of a volume that names the claim: whether Kubernetes will bind the two by itself."""
        return (
            self.claim_uid in ("", claim.uid)
            and self.size >= claim.want.size
            and self.volume_mode == claim.want.volume_mode
        )


@dataclass(frozen=True, slots=True)
class Pool:
    """A CSIStorageCapacity: how large a volume can be made, and for which nodes."""

    storage_class: str
    size: int
    reach: Reach

    def suits(self, want: Want) -> bool:
        return self.storage_class == want.storage_class and self.size >= want.size


@dataclass(frozen=True, slots=True)
class StorageClass:
    provisioner: str  # Empty if its volumes are made by hand.
    waits_for_pod: bool
    reach: Reach  # The nodes for which it can make a volume.

    @property
    def driver(self) -> str:
        return _SUCCESSORS.get(self.provisioner, self.provisioner)


def mounts_of(pod: Json) -> tuple[Mount, ...]:
    metadata, mounts = pod["metadata"], {}
    for volume in pod["spec"].get("volumes", ()):
        if source := volume.get("persistentVolumeClaim"):
            key = make_key(metadata["namespace"], source["claimName"])
            mounts[key] = Mount(key)
        elif "ephemeral" in volume:
            key = f"{key_of(pod)}-{volume['name']}"
            mounts[key] = Mount(key, metadata["uid"])
    return tuple(mounts.values())


def read_claim(claim: Json) -> VolumeClaim:
    metadata, spec, annotations = claim["metadata"], claim["spec"], annotations_of(claim)
    want = Want(
        storage_class=_class_of(claim),
        size=_bytes(spec.get("resources", {}).get("requests", {}).get("storage")),
        access_modes=frozenset(spec.get("accessModes", ())),
        volume_mode=spec.get("volumeMode", "Filesystem"),
        attributes_class=spec.get("volumeAttributesClassName", ""),
        selector=selector_of(spec.get("selector", {})),
    )
    return VolumeClaim(
        key=key_of(claim),
        uid=metadata["uid"],
        version=version_of(claim),
        owner_uid=(controller_of(claim) or {}).get("uid", ""),
        want=want,
        volume_name=spec.get("volumeName", ""),
        selected_node=annotations.get(SELECTED_NODE, ""),
        is_bound=bool(spec.get("volumeName")) and BIND_COMPLETED in annotations,
        is_lost=claim.get("status", {}).get("phase") == "Lost",
        is_deleted="deletionTimestamp" in metadata,
    )


def read_volume(volume: Json) -> Volume:
    metadata, spec = volume["metadata"], volume["spec"]
    reference, phase = spec.get("claimRef", {}), volume.get("status", {}).get("phase")
    return Volume(
        name=metadata["name"],
        version=version_of(volume),
        storage_class=_class_of(volume),
        size=_bytes(spec.get("capacity", {}).get("storage")),
        access_modes=frozenset(spec.get("accessModes", ())),
        volume_mode=spec.get("volumeMode", "Filesystem"),
        attributes_class=spec.get("volumeAttributesClassName", ""),
        labels=labels_of(volume),
        affinity=_affinity_of(spec),
        zones=_zones_of(labels_of(volume)),
        attachment=_attachment_of(spec),
        claim=make_key(reference.get("namespace", ""), reference.get("name", "")),
        claim_uid=reference.get("uid", ""),
        is_available=phase == "Available" and not reference and "deletionTimestamp" not in metadata,
    )


def read_pool(capacity: Json) -> Pool | None:
    """None if it offers nothing."""
    largest = capacity.get("maximumVolumeSize") or capacity.get("capacity")
    if not largest or "nodeTopology" not in capacity:
        return None
    reach = (selector_of(capacity["nodeTopology"]).requirements,)
    return Pool(capacity["storageClassName"], _bytes(largest), reach)


def read_class(storage_class: Json) -> StorageClass:
    provisioner = storage_class["provisioner"]
    waits_for_pod = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
    if provisioner == _NO_PROVISIONER:
        return StorageClass("", waits_for_pod, NOWHERE)
    terms = (
        [each | {"operator": "In"} for each in term.get("matchLabelExpressions", ())]
        for term in storage_class.get("allowedTopologies", ())
    )
    reach = tuple(node_term({"matchExpressions": term}) for term in terms)
    return StorageClass(provisioner, waits_for_pod, reach or ANYWHERE)


def attach_limits_of(csi_node: Json) -> dict[str, int]:
    """By driver."""
    drivers = csi_node["spec"].get("drivers") or ()
    counts = {each["name"]: each.get("allocatable", {}).get("count") for each in drivers}
    return {driver: count for driver, count in counts.items() if count is not None}


def attached_to(node: Json) -> frozenset[Attachment]:
    """A volume stays attached for a while after its last pod has gone."""
    names = (each.get("name", "") for each in node.get("status", {}).get("volumesAttached", ()))
    parts = (name.removeprefix(_ATTACHED_PREFIX).partition("^") for name in names)
    return frozenset(_attachment(driver, disk) for driver, _, disk in parts if disk)


def _attachment_of(spec: Json) -> Attachment | None:
    if source := spec.get("csi"):
        return _attachment(source["driver"], source["volumeHandle"])
    for source, kind in IN_TREE_DISKS.items():
        if source in spec:
            return _attachment(kind.driver, spec[source][kind.disk_field])
    return None


def _attachment(driver: str, disk: str) -> Attachment:
    # An in-tree volume and its CSI driver write different paths before the same disk's name.
    return Attachment(driver, disk.rpartition("/")[2] if driver in _SUCCESSORS.values() else disk)


def _affinity_of(spec: Json) -> Reach:
    if not (required := spec.get("nodeAffinity", {}).get("required")):
        return ANYWHERE
    terms = tuple(map(node_term, required["nodeSelectorTerms"]))
    if spec.keys().isdisjoint(IN_TREE_DISKS):
        return terms
    # Such a volume may be older than the labels that its nodes have.
    renamed = (
        tuple(replace(need, key=_NEWER_LABELS.get(need.key, need.key)) for need in term)
        for term in terms
    )
    return tuple(dict.fromkeys((*terms, *renamed)))


def _zones_of(labels: dict[str, str]) -> Reach:
    """A node must match each of these labels, unless it has none of their kind."""
    reach = ANYWHERE
    for key in filter(labels.get, _ZONE_LABELS):
        values = tuple(labels[key].split("__"))
        allowed: Reach = ((Requirement(key, "In", values),),)
        if newer := _NEWER_LABELS.get(key):
            allowed += ((Requirement(key, "DoesNotExist"), Requirement(newer, "In", values)),)
        reach = within_both(reach, allowed)
    return ANYWHERE if reach == ANYWHERE else (*reach, _IN_NO_ZONE)


def _class_of(obj: Json) -> str:
    name: str = obj["spec"].get("storageClassName", "")
    return annotations_of(obj).get(_OLD_CLASS_NAME, name)


def _bytes(quantity: object) -> int:
    return amount_of("storage", str(quantity or 0))
