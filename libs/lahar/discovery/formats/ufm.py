"""UFM's answer to GET /ufmRest/resources/ports."""

import json
from typing import NamedTuple

from lahar.api.objects import Json
from lahar.discovery.wiring import Wiring

PORTS_PATH = "/ufmRest/resources/ports"

_FIELDS = ("description", "system_name", "systemID", "peer_node_name", "peer_node_guid")


class _Port(NamedTuple):
    description: str
    system: str
    guid: str
    peer: str
    peer_guid: str


def read_ports(body: bytes | bytearray) -> Wiring:
    """No error repeats the body, which is whatever server's the config names."""
    try:
        # The hook keeps little of a very large answer, and lets other threads have their turn.
        rows = json.loads(body, object_hook=_port)
    except (ValueError, RecursionError):
        raise ValueError("the answer is not JSON, or is cut short") from None
    if not isinstance(rows, list) or not all(isinstance(row, _Port) for row in rows):
        raise ValueError("the answer is not a list of ports")

    ports = [port for port in rows if port.system and port.peer]
    has_guids = all(port.guid and port.peer_guid for port in ports)
    wiring, links = Wiring(is_one_network=True), set()
    for port in ports:
        own, peer = (port.guid, port.peer_guid) if has_guids else (port.system, port.peer)
        if "Computer" in port.description:
            wiring.leaves[port.system].add(peer)
            wiring.titles[peer] = port.peer
        elif "Switch" in port.description:
            links.add((own, peer))
            wiring.titles[own] = port.system
    wiring.links = {link for link in links if link[1] in wiring.titles}
    return wiring


def _port(row: Json) -> _Port:
    return _Port(*(_text(row.get(name)) for name in _FIELDS))


def _text(value: object) -> str:
    return value if isinstance(value, str) and value != "N/A" and value.isprintable() else ""
