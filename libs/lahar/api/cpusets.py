"""Exclusive CPUs, as the kubelet's static CPU manager gives them out."""

import re
from typing import NamedTuple

from lahar.api.errors import shorten
from lahar.api.objects import Json
from lahar.api.resources import CPU, MEMORY, amount_of, is_sidecar

NO_POLICY, BEST_EFFORT = "none", "best-effort"
RESTRICTED, SINGLE_NUMA_NODE = "restricted", "single-numa-node"
POLICIES = (NO_POLICY, BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE)

_MOST_CPUS = 8192  # Linux's own limit.
_RANGE = re.compile(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*")


class Pin(NamedTuple):
    """One container's exclusive CPUs."""

    cpus: int
    is_passed_on: bool = False  # An init container's, which those after it use again.


Pins = tuple[Pin, ...]  # Of a pod, in the order in which the kubelet admits its containers.


def parse_cpuset(text: str) -> set[int]:
    """The CPUs in a list such as "0-3,8"."""
    cpus = 0
    for part in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(part)
        if not match or not int(match[1]) <= (last := int(match[2] or match[1])) < _MOST_CPUS:
            raise ValueError(f"{shorten(text)!r} is not a list of CPUs, such as 0-3,8")
        cpus |= (2 << last) - (1 << int(match[1]))
    return {cpu for cpu in range(cpus.bit_length()) if cpus >> cpu & 1}


def pins_of(spec: Json) -> Pins | None:
    """None unless its containers make it Guaranteed. Pod-level resources rule pinning out."""
    first, main = spec.get("initContainers", ()), spec["containers"]
    if spec.get("resources") or not all(map(_is_guaranteed, (*main, *first))):
        return None
    in_order = [(each, not is_sidecar(each)) for each in first] + [(each, False) for each in main]
    asked = ((amount_of(CPU, each["resources"]["limits"][CPU]), ends) for each, ends in in_order)
    return tuple([Pin(milli // 1000, ends) for milli, ends in asked if not milli % 1000])


def cpus_kept(pins: Pins) -> int:
    """At least. An init container's CPUs stay with the pod, even if no other container has them."""
    kept = spare = 0
    for cpus, is_passed_on in pins:
        kept += max(cpus - spare, 0)
        spare = max(spare, cpus) if is_passed_on else max(spare - cpus, 0)
    return kept


def _is_guaranteed(container: Json) -> bool:
    resources = container.get("resources", {})
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    return all(
        name in limits
        and 0 < amount_of(name, limits[name]) == amount_of(name, requests.get(name, limits[name]))
        for name in (CPU, MEMORY)
    )
