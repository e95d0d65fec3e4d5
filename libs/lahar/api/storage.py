"""A cluster's claims, volumes and classes, kept up to date from changes in any order.

The scheduler and the binder each keep one, and so choose a claim's volume by the same rule.
"""

from collections.abc import Mapping

from lahar.api.changes import Change
from lahar.api.kinds import STORAGE_CLASS, VOLUME, VOLUME_CLAIM
from lahar.api.offers import Offers
from lahar.api.resources import add
from lahar.api.volumes import (
    Mount,
    StorageClass,
    Volume,
    VolumeClaim,
    read_claim,
    read_class,
    read_volume,
)


class Storage:
    kinds = frozenset({STORAGE_CLASS, VOLUME, VOLUME_CLAIM})

    def __init__(self) -> None:
        self.claims: dict[str, VolumeClaim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        # Invariant: a volume is free only while no claim names it and it is promised to none.
        self.free: Offers[Volume] = Offers()
        self.promised: dict[str, str] = {}  # By claim: the volume that it is to be bound to.
        self._drivers: dict[str, dict[str, int]] = {}  # By class: how many volumes each has.
        self._promised_to: dict[str, str] = {}
        self._claims_naming: dict[str, set[str]] = {}
        self._volumes_naming: dict[str, set[str]] = {}

    def observe(self, change: Change) -> set[str]:
        """Returns the claims that the change bears on."""
        key = change.key
        if change.kind == VOLUME_CLAIM:
            self._set_claim(key, None if change.deleted else read_claim(change.object))
            return {key}
        if change.kind == VOLUME:
            return self._set_volume(key, None if change.deleted else read_volume(change.object))
        if change.deleted:
            self.classes.pop(key, None)
        else:
            self.classes[key] = read_class(change.object)
        of_class = (claim for claim in self.claims.values() if claim.want.storage_class == key)
        return {claim.key for claim in of_class if not claim.is_bound}

    def record_of(self, change: Change) -> VolumeClaim | Volume | StorageClass | None:
        """What is known now of the object that the change is to."""
        if change.kind == STORAGE_CLASS:
            return self.classes.get(change.key)
        return (self.volumes if change.kind == VOLUME else self.claims).get(change.key)

    def describe_lack(self, claim: VolumeClaim) -> str:
        """What a claim that is on its way to being bound is waiting for."""
        volume, found = self.volume_of(claim), self.classes.get(claim.want.storage_class)
        if name := volume.name if volume else claim.volume_name:
            return f"the volume claim {claim.key} is not yet bound to the volume {name}"
        maker = f" from the provisioner {found.provisioner}" if found and found.provisioner else ""
        return f"the volume claim {claim.key} has no volume{maker} yet"

    def fault_in(self, mount: Mount) -> str | None:
        """Why the pod cannot use the claim, on whatever node."""
        claim = self.claims.get(mount.claim)
        if not claim:
            fault = "has yet to be made for its pod" if mount.owner_uid else "does not exist"
        elif claim.is_deleted:
            fault = "is being deleted"
        elif claim.is_lost:
            fault = f"has lost its volume {claim.volume_name}"
        elif mount.owner_uid not in ("", claim.owner_uid):
            fault = "was not made for the pod whose ephemeral volume needs that name"
        else:
            return None
        return f"the volume claim {mount.claim} {fault}"

    def is_ready(self, key: str) -> bool:
        claim = self.claims.get(key)
        return bool(claim and claim.is_bound and claim.volume_name in self.volumes)

    def class_waiting_for_pod(self, claim: VolumeClaim) -> StorageClass | None:
        """The claim's class, if the claim gets no volume until a pod of it has a node."""
        found = self.classes.get(claim.want.storage_class)
        return found if found and found.waits_for_pod and not claim.volume_name else None

    def volume_of(self, claim: VolumeClaim) -> Volume | None:
        """The one that it has, or is about to have."""
        if name := claim.volume_name or self.promised.get(claim.key):
            return self.volumes.get(name)
        naming = (self.volumes[name] for name in sorted(self._volumes_naming.get(claim.key, ())))
        return next((volume for volume in naming if volume.is_kept_for(claim)), None)

    def drivers_in(self, class_name: str) -> set[str]:
        """Those of the volumes that the class has, and of those that it would make."""
        found = self.classes.get(class_name)
        return {found.driver if found else "", *self._drivers.get(class_name, ())} - {""}

    def promise(self, claim: VolumeClaim, node_labels: Mapping[str, str]) -> None:
        """Set aside the smallest free volume that suits the claim there, if it has to choose."""
        if claim.selected_node or not self.class_waiting_for_pod(claim) or self.volume_of(claim):
            return
        suiting = self.free.suiting_at(claim.want, node_labels)
        if volume := min(suiting, key=lambda each: (each.size, each.name), default=None):
            self.promised[claim.key], self._promised_to[volume.name] = volume.name, claim.key
            self._reoffer(volume.name)

    def withdraw_promise(self, claim: str) -> None:
        if name := self.promised.pop(claim, None):
            del self._promised_to[name]
            self._reoffer(name)

    def choosiest_first(self, key: str) -> tuple[bool, int]:
        """The order in which one pod's claims choose their volumes."""
        claim = self.claims.get(key)
        return (not claim.want.selector.requirements, -claim.want.size) if claim else (True, 0)

    def _set_claim(self, key: str, new: VolumeClaim | None) -> None:
        old = self.claims.pop(key, None)
        if new:
            self.claims[key] = new
        if not old or not new or new.uid != old.uid or new.volume_name or new.selected_node:
            self.withdraw_promise(key)
        before, after = old.volume_name if old else "", new.volume_name if new else ""
        if before != after:
            _move(self._claims_naming, key, before, after)
            self.withdraw_promise(self._promised_to.get(after, ""))
            self._reoffer(before)
            self._reoffer(after)

    def _set_volume(self, name: str, new: Volume | None) -> set[str]:
        old, promised_to = self.volumes.pop(name, None), self._promised_to.get(name, "")
        if new:
            self.volumes[name] = new
        self._count_driver(old, -1)
        self._count_driver(new, 1)
        before, after = old.claim if old else "", new.claim if new else ""
        _move(self._volumes_naming, name, before, after)
        if new != old:
            self.withdraw_promise(promised_to)
        if new and (claim := self.claims.get(after)) and new.is_kept_for(claim):
            self.withdraw_promise(after)
        self._reoffer(name)
        return {before, after, promised_to, *self._claims_naming.get(name, ())} - {""}

    def _count_driver(self, volume: Volume | None, times: int) -> None:
        if volume and volume.attachment:
            drivers = self._drivers.setdefault(volume.storage_class, {})
            add(drivers, {volume.attachment.driver: times})
            if not drivers:
                del self._drivers[volume.storage_class]

    def _reoffer(self, name: str) -> None:
        volume = self.volumes.get(name)
        is_taken = name in self._promised_to or name in self._claims_naming
        self.free.set(name, volume if volume and volume.is_available and not is_taken else None)


def _move(index: dict[str, set[str]], member: str, before: str, after: str) -> None:
    if before:
        index[before].remove(member)
        if not index[before]:
            del index[before]
    if after:
        index.setdefault(after, set()).add(member)
