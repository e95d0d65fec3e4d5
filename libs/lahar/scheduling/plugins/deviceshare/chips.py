"""Which chips MindCluster's nodes have, from its ConfigMaps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from lahar.api.devices.cards import Inventory
from lahar.api.devices.mindcluster import CHIP, CHIP_IDS, NPU_CORE
from lahar.api.errors import shorten
from lahar.api.objects import Json, annotations_of, split_key
from lahar.api.resources import amount_of

# The mode of a chip that no list has named. The lists leave out those in use, so one that holds a
# share is known to be there.
UNLISTED = "unlisted"

_OF_CLUSTER = "mindx-dl/cluster-info-device-"
_NODE_PREFIX = "mindx-dl-deviceinfo-"
_OF_NODE = f"kube-system/{_NODE_PREFIX}"
_FREE = "huawei.com/Ascend310P"
_FAULTY = (f"{_FREE}-Unhealthy", f"{_FREE}-Recovering")
_ALL_CHIPS = "baseDeviceInfos"
_IDS = {f"Ascend310P-{each}": each for each in CHIP_IDS}


class Listing(NamedTuple):
    updated: int = 0
    free: frozenset[str] = frozenset()
    faulty: frozenset[str] = frozenset()
    fault: str = ""


def lists_chips(config_map_key: str) -> bool:
    return config_map_key.startswith((_OF_CLUSTER, _OF_NODE))


class ChipLists:
    """ClusterD's ConfigMaps and the device plugins' own both count. The newer listing wins."""

    def __init__(self) -> None:
        self._nodes_in: dict[str, set[str]] = {}  # By ConfigMap.
        self._listings: dict[str, dict[str, Listing]] = {}  # By node, then by ConfigMap.
        self._seen: dict[str, frozenset[str]] = {}

    def take(self, key: str, config_map: Json | None) -> tuple[set[str], str]:
        """Returns the nodes that it concerns, and what is wrong with it as a whole."""
        before, fault = self._nodes_in.pop(key, set()), ""
        try:
            listings = dict(_listings_in(key, config_map)) if config_map else {}
        except ValueError as error:
            fault = f"the ConfigMap {key} is malformed: {error}"
            named = before if key.startswith(_OF_CLUSTER) else [key.removeprefix(_OF_NODE)]
            listings = dict.fromkeys(named, Listing(fault=fault))
        for node in before - listings.keys():
            del self._listings[node][key]
            if not self._listings[node]:
                del self._listings[node], self._seen[node]
        for node, listing in listings.items():
            self._listings.setdefault(node, {})[key] = listing
            self._seen[node] = self._seen.get(node, frozenset()) | listing.free | listing.faulty
        if listings:
            self._nodes_in[key] = set(listings)
        return before | listings.keys(), fault

    def inventory(self, name: str, node: Json) -> Inventory:
        listings = self._listings.get(name, {}).values()
        if not listings:
            return Inventory(faults=(f"it has {NPU_CORE}, but no ConfigMap lists its chips",))
        if faults := tuple([each.fault for each in listings if each.fault]):
            return Inventory(faults=faults)
        faulty = max(listings, key=lambda each: (each.updated, len(each.faulty))).faulty
        known = self._seen[name] | _registered(node)
        capacity = node["status"].get("capacity") or node["status"]["allocatable"]
        count = amount_of(NPU_CORE, capacity[NPU_CORE]) // CHIP.cores
        unlisted = CHIP_IDS[:count] if len(known) < count else ()
        ids = tuple([each for each in CHIP_IDS if each in known or each in unlisted])
        chips = [
            CHIP._replace(is_healthy=each not in faulty, mode="" if each in known else UNLISTED)
            for each in ids
        ]
        return Inventory(ids, tuple(chips))


def _listings_in(key: str, config_map: Json) -> Iterator[tuple[str, Listing]]:
    name, is_of_cluster = split_key(key)[1], key.startswith(_OF_CLUSTER)
    field = name if is_of_cluster else "DeviceInfoCfg"
    if (text := (config_map.get("data") or {}).get(field)) is None:
        raise ValueError(f"it has no key {field}")
    content = _mapping(orjson.loads(text.lstrip("\ufeff") or "{}"), field)
    for source, info in (content if is_of_cluster else {name: content.get("DeviceInfo")}).items():
        try:
            listing = _listing(info)
        except ValueError as error:
            listing = Listing(fault=f"its entry in the ConfigMap {key} is malformed: {error}")
        yield source.removeprefix(_NODE_PREFIX), listing


def _listing(info: Any) -> Listing:
    lists = _mapping(_mapping(info, "DeviceInfo").get("DeviceList"), "DeviceList")
    updated = info.get("UpdateTime")

    def chips(keys: Iterable[str]) -> frozenset[str]:
        names = [name.strip() for key in keys for name in str(lists.get(key) or "").split(",")]
        for name in names:
            if name and name not in _IDS:
                raise ValueError(f"{shorten(name)!r} is not a chip's name, such as Ascend310P-0")
        return frozenset(_IDS[name] for name in names if name)

    return Listing(updated if isinstance(updated, int) else 0, chips([_FREE]), chips(_FAULTY))


def _mapping(value: Any, what: str) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return value


def _registered(node: Json) -> frozenset[str]:
    """Newer device plugins name all chips on the node. The ConfigMaps are enough without that."""
    with suppress(ValueError):
        names = _mapping(orjson.loads(annotations_of(node).get(_ALL_CHIPS, "")), _ALL_CHIPS)
        return frozenset(_IDS[name] for name in names if name in _IDS)
    return frozenset()
