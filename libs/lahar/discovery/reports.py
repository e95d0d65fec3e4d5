"""Programs' outputs, as they come in ConfigMaps and in the annotations of nodes."""

import base64
import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from lahar.api.errors import InvalidError
from lahar.api.limits import MAX_FILE_BYTES
from lahar.api.manifests import decode_text
from lahar.api.objects import Json, key_of
from lahar.discovery.config import IBNETDISCOVER, NVLINK, ROCE, Source
from lahar.discovery.formats.ibnetdiscover import read_topology
from lahar.discovery.formats.lldp import Neighbour, read_neighbours
from lahar.discovery.formats.nvidia_smi import read_clique
from lahar.discovery.wiring import Wiring

T = TypeVar("T")

LLDP_ANNOTATION, NVIDIA_SMI_ANNOTATION = "lahar/lldp-neighbors", "lahar/nvidia-smi"

_GZIP = b"\x1f\x8b"
# `kubectl create configmap --from-file` names a key after its file.
_ENDINGS = (".gz", ".json", ".txt", ".xml", ".csv")


@dataclass(frozen=True, slots=True)
class Unreadable:
    cause: str


Neighbours = tuple[Neighbour, ...]


@dataclass(frozen=True, slots=True)
class Reports:
    """By the name of the host or the switch that made each."""

    neighbours: Mapping[str, Neighbours | Unreadable] = field(default_factory=dict)
    switches: Mapping[str, Neighbours] = field(default_factory=dict)
    cliques: Mapping[str, str | Unreadable] = field(default_factory=dict)


Answer = Wiring | Reports


class NodeReports(NamedTuple):
    neighbours: Neighbours | Unreadable | None = None
    clique: str | Unreadable | None = None


def read_annotations(lldp: str | None, nvidia_smi: str | None) -> NodeReports:
    return NodeReports(
        None if lldp is None else _attempt(read_neighbours, lldp.encode()),
        None if nvidia_smi is None else _attempt(read_clique, nvidia_smi.encode()),
    )


def read_config_maps(source: Source, config_maps: Mapping[str, Json]) -> Answer:
    """Raises ValueError, unless what is wrong bears on one host only."""
    own = [config_maps[key] for key in source.config_maps]
    if source.name == IBNETDISCOVER:
        return read_topology({place: _must(str, place, data) for place, _, data in _entries(own)})
    if source.name == NVLINK:
        return Reports(cliques=_by_host(read_clique, own))
    if source.name == ROCE:
        of_switches = _entries([config_maps[key] for key in source.switch_config_maps])
        switches = {name: _must(_uplinks, place, data) for place, name, data in of_switches}
        return Reports(_by_host(read_neighbours, own), switches)
    return Reports()


def entries_of(config_map: Json) -> dict[str, bytes]:
    plain, encoded = (config_map.get(part) or {} for part in ("data", "binaryData"))
    entries = {key: text.encode() for key, text in plain.items()}
    return entries | {key: base64.b64decode(text) for key, text in encoded.items()}


def _entries(config_maps: Sequence[Json]) -> Iterator[tuple[str, str, bytes]]:
    """Each with where it is, and whose it is."""
    for config_map in config_maps:
        if not (entries := entries_of(config_map)):
            raise ValueError(f"the ConfigMap {key_of(config_map)} is empty")
        for key, data in sorted(entries.items()):
            name = key
            for ending in _ENDINGS:
                name = name.removesuffix(ending)
            yield f"{key} in the ConfigMap {key_of(config_map)}", name, data


def _by_host(read: Callable[[str], T], config_maps: Sequence[Json]) -> dict[str, T | Unreadable]:
    reports: dict[str, T | Unreadable] = {}
    for _, host, data in _entries(config_maps):
        report = _attempt(read, data)
        if reports.setdefault(host, report) != report:
            reports[host] = Unreadable("it has two reports, which differ")
    return reports


def _uplinks(text: str) -> Neighbours:
    if neighbours := read_neighbours(text):
        return neighbours
    raise ValueError("lists no neighbour")


def _must(read: Callable[[str], T], place: str, data: bytes) -> T:
    result = _attempt(read, data)
    if isinstance(result, Unreadable):
        raise ValueError(f"{place}: {result.cause}")
    return result


def _attempt(read: Callable[[str], T], data: bytes) -> T | Unreadable:
    try:
        return read(decode_text(_unpacked(data), ""))
    except (ValueError, InvalidError) as error:
        return Unreadable(str(error))


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(_GZIP):
        return data
    try:
        # One byte more than is allowed, which `decode_text` then refuses.
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"bad gzip: {error}") from None
