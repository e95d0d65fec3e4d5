"""Reading a Numatopology. A cell is a NUMA node, so that "node" keeps its usual meaning."""

import math
from typing import NamedTuple

from lahar.api import names
from lahar.api.cpusets import NO_POLICY, POLICIES, parse_cpuset
from lahar.api.errors import shorten, unknown
from lahar.api.objects import Json, annotations_of
from lahar.api.quantity import parse_quantity
from lahar.api.resources import CPU
from lahar.api.times import parse_timestamp

Cpus = tuple[int, ...]  # A count for each cell.

_STATIC = "static"
_MOST_CELLS = 64  # The kubelet's masks have no more bits.


class Layout(NamedTuple):
    """Of a node whose CPU manager is static."""

    policy: str
    sizes: Cpus = ()
    room: Cpus = ()  # Without the reserved CPUs.


NOT_STATIC, MALFORMED = Layout("not static"), Layout("malformed")


class Report(NamedTuple):
    layout: Layout
    taken: Cpus = ()
    written: float = math.inf  # At the latest. Only an object that was never changed tells.


def read_report(obj: Json) -> Report:
    """Raises ValueError, which names the field."""
    metadata, spec = obj["metadata"], obj.get("spec", {})
    if problem := annotations_of(obj).get(names.INVALID):
        raise ValueError(problem)
    manager = _policy(spec, "CPUManagerPolicy", (NO_POLICY, _STATIC))
    policy = _policy(spec, "TopologyManagerPolicy", POLICIES)
    if manager != _STATIC:
        return Report(NOT_STATIC)
    if policy == NO_POLICY:
        return Report(Layout(policy))

    cells = _cells(spec.get("cpuDetail", {}))
    free = _free(spec, {cpu for cell in cells for cpu in cell})
    # The kubelet reserves whole cores, from the smallest cell on.
    in_order = [cpu for cell in sorted(cells, key=len) for cpu in cell]
    reserved = set(in_order[: _reserved(spec, len(in_order))])
    usable = [set(cell) - reserved for cell in cells]
    layout = Layout(policy, tuple(map(len, cells)), tuple(map(len, usable)))
    is_first = metadata.get("generation") == 1
    written = parse_timestamp(metadata["creationTimestamp"]) if is_first else math.inf
    return Report(layout, tuple([len(cell - free) for cell in usable]), written)


def _policy(spec: Json, key: str, valid: tuple[str, ...]) -> str:
    policy: str = spec.get("policies", {}).get(key) or NO_POLICY
    if policy not in valid:
        raise ValueError(f"spec.policies.{key}: {unknown('policy', policy, valid)}")
    return policy


def _cells(detail: Json) -> list[list[int]]:
    """Each cell's CPUs, core by core. The exporter leaves zeros out."""
    for key in detail:
        if not (key.isascii() and key.isdecimal() and len(key) < 10):
            raise ValueError(f"spec.cpuDetail: {shorten(key)!r} is not the number of a CPU")
    cores: dict[int, dict[tuple[int, int], list[int]]] = {}
    for cpu, place in sorted({int(key): place for key, place in detail.items()}.items()):
        core = place.get("socket", 0), place.get("core", 0)
        cores.setdefault(place.get("numa", 0), {}).setdefault(core, []).append(cpu)
    if not 0 < len(cores) <= _MOST_CELLS:
        raise ValueError(
            f"spec.cpuDetail: must have 1 to {_MOST_CELLS} NUMA nodes, not {len(cores)}"
        )
    return [[cpu for core in cores[cell].values() for cpu in core] for cell in sorted(cores)]


def _free(spec: Json, known: set[int]) -> set[int]:
    field = "spec.numares.cpu"
    if CPU not in spec.get("numares", {}):
        raise ValueError(f"{field}: is required, since the CPU manager is static")
    try:
        free = parse_cpuset(spec["numares"][CPU].get("allocatable", ""))
    except ValueError as error:
        raise ValueError(f"{field}.allocatable: {error}") from None
    if stray := free - known:
        raise ValueError(f"{field}.allocatable: the CPU {min(stray)} is not in spec.cpuDetail")
    return free


def _reserved(spec: Json, most: int) -> int:
    try:
        amount = parse_quantity(spec.get("resReserved", {}).get(CPU) or "0")
    except ValueError as error:
        raise ValueError(f"spec.resReserved.cpu: {error}") from None
    if not 0 <= amount <= most:
        raise ValueError(f"spec.resReserved.cpu: must be from 0 to {most}")
    return math.ceil(amount)
