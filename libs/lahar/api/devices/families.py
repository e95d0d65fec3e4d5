"""The device plugins whose cards Lahar deals, behind one set of questions."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from lahar.api.devices.ascend_hami import AscendAsk, ascend_ask
from lahar.api.devices.cards import UNKNOWN_CARD, BadAskError, Inventory, Share, Shares
from lahar.api.devices.gpu_share import (
    GPU_MEMORY,
    GPU_NUMBER,
    GPU_SHARE,
    GpuShareAsk,
    gpu_share_ask,
    gpu_share_cards,
)
from lahar.api.devices.mindcluster import (
    MINDCLUSTER,
    NPU_CORE,
    MindClusterAsk,
    mindcluster_ask,
    possible_chips,
)
from lahar.api.devices.registers import ASCEND_WORD, VGPU, registers_in
from lahar.api.devices.sums import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_RESOURCES,
    ascend_resources,
    ascend_word_in,
)
from lahar.api.devices.vgpu import VgpuAsk, vgpu_ask
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import USUAL_RESOURCES, Amounts, add, amount_of, pod_request

FamilyAsk = VgpuAsk | GpuShareAsk | AscendAsk | MindClusterAsk

_FAMILIES = dict.fromkeys(VGPU_RESOURCES, VGPU) | {
    GPU_MEMORY: GPU_SHARE,
    GPU_NUMBER: GPU_SHARE,
    NPU_CORE: MINDCLUSTER,
}
_LOCKS = {VGPU: "hamivgpu", GPU_SHARE: "gpu", MINDCLUSTER: ""}
_GRANT_KEY = re.compile(
    r"volcano\.sh/(vgpu-ids-new|devices-to-allocate|gpu-index)|(volcano\.sh/)?predicate-time"
    r"|(volcano\.sh|hami\.io)/(vgpu-node|vgpu-time|bind-time|bind-phase)"
    rf"|hami\.io/{ASCEND_WORD.pattern}-devices-(to-allocate|allocated)"
    rf"|huawei\.com/({ASCEND_WORD.pattern}|npu-core)"
)


def wants_cards(request: Collection[str]) -> bool:
    """Of the names of some resources."""
    return not USUAL_RESOURCES.issuperset(request) and any(map(_family_of, request))


def ask_of(pod: Json) -> FamilyAsk | None:
    """Raises BadAskError."""
    families = _families_of(pod)
    if len(families) > 1:
        raise BadAskError(f"it asks for cards of {' and '.join(families)}, and can have one kind")
    return _ask_for(pod, families[0]) if families else None


def shares_of(pod: Json) -> Shares:
    """A bound pod whose annotations do not tell its cards has a share of UNKNOWN_CARD."""
    shares: Shares = ()
    for family in _families_of(pod):
        try:
            shares += _ask_for(pod, family).shares_in(annotations_of(pod))
        except (BadAskError, KeyError, ValueError):
            shares += (Share(family, UNKNOWN_CARD, 0, 0),) if pod["spec"].get("nodeName") else ()
    return shares


def charge_for(shares: Shares) -> Amounts:
    """Those amounts that a pod's request may understate."""
    charge: Amounts = {}
    for share in shares:
        if share.family == VGPU:
            add(charge, {VGPU_MEMORY: share.memory, VGPU_CORES: share.cores})
        elif share.family not in (GPU_SHARE, MINDCLUSTER):
            add(charge, {ascend_resources(share.family)[1]: share.memory})
    return charge


def held_request(pod: Json) -> Amounts:
    request = pod_request(pod["spec"])
    return request | charge_for(shares_of(pod)) if wants_cards(request) else request


def is_of_grant(annotation: str) -> bool:
    """Whether a scheduler writes this annotation to tell a device plugin of a pod's cards."""
    return bool(_GRANT_KEY.fullmatch(annotation))


def inventories_of(node: Json) -> Iterator[tuple[str, Inventory]]:
    """One for each family whose device plugin the node has."""
    yield from registers_in(annotations_of(node))
    status = node.get("status", {})
    capacity = status.get("capacity") or status.get("allocatable") or {}
    if GPU_NUMBER in capacity:
        yield GPU_SHARE, gpu_share_cards(node, capacity)
    if NPU_CORE in capacity and amount_of(NPU_CORE, capacity[NPU_CORE]):
        yield MINDCLUSTER, possible_chips(node)


def inventory_of(node: Json) -> Inventory:
    return joined(inventory for _, inventory in inventories_of(node))


def joined(inventories: Iterable[Inventory]) -> Inventory:
    total = Inventory()
    for ids, cards, faults in inventories:
        total = Inventory(total.ids + ids, total.cards + cards, total.faults + faults)
    return total


def lock_name(family: str) -> str:
    """Empty for a device plugin that knows no lock."""
    return _LOCKS.get(family, family)


@lru_cache(maxsize=1024)
def _family_of(resource: str) -> str:
    return _FAMILIES.get(resource) or ascend_word_in(resource)


def _families_of(pod: Json) -> list[str]:
    spec, families = pod["spec"], set()
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        resources = container.get("resources", {})
        for name, quantity in (resources.get("requests", {}) | resources.get("limits", {})).items():
            if (family := _family_of(name)) and amount_of(name, quantity):
                families.add(family)
    return sorted(families)


def _ask_for(pod: Json, family: str) -> FamilyAsk:
    if family == VGPU:
        return vgpu_ask(pod)
    if family == GPU_SHARE:
        return gpu_share_ask(pod)
    return mindcluster_ask(pod) if family == MINDCLUSTER else ascend_ask(pod, family)
