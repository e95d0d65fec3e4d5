"""The topology file that ibnetdiscover prints."""

import re
from collections.abc import Iterator, Mapping

from lahar.api.errors import shorten
from lahar.discovery.wiring import Link, Wiring

_ID = r'"([SHR]-[0-9a-fA-F]{16})"'
_OPENS_RECORD = re.compile(r"(?:Switch|Ca|Rt)\s+\d")
_RECORD = re.compile(rf'\w+\s+\d+\s+{_ID}\s*#\s*"(.*)"')
_PORT = re.compile(rf'\[\d+\][^"]*{_ID}')
# A managed switch describes itself as "MF0;NAME:MODEL/U1".
_MANAGED = re.compile(r"MF\d;([^:]+):")
# SHARP's engine in a switch shows as an adapter.
_NO_HOST = "Aggregation Node"


def read_topology(texts: Mapping[str, str]) -> Wiring:
    """The texts, by name, are the outputs for several subnets, or parts of one."""
    descriptions: dict[str, str] = {}
    links: set[Link] = set()
    for name, text in texts.items():
        try:
            links.update(_links_in(text, descriptions))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if missing := {peer for _, peer in links} - descriptions.keys():
        raise ValueError(f"the output is cut short: {min(missing)} has a link but no record")

    wiring = Wiring()
    for own, peer in (link for link in links if link[0].startswith("S")):
        managed = _MANAGED.match(descriptions[own])
        wiring.titles[own] = managed[1] if managed else descriptions[own]
        if peer.startswith("S"):
            wiring.links.add((own, peer))
        elif peer.startswith("H") and _NO_HOST not in descriptions[peer]:
            # rdma-ndd describes an adapter as "HOST DEVICE".
            wiring.leaves[(descriptions[peer].split() or [peer])[0]].add(own)
    return wiring


def _links_in(text: str, descriptions: dict[str, str]) -> Iterator[Link]:
    """Other lines are comments, attributes, the headings of --grouping, and warnings."""
    own = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if _OPENS_RECORD.match(line) and (record := _RECORD.match(line)):
            own = record[1].upper()
            descriptions[own] = record[2]
        elif own and (port := _PORT.match(line)):
            yield own, port[1].upper()
        elif _OPENS_RECORD.match(line) or re.match(r"\[\d+\]", line):
            raise ValueError(f"line {number} is not ibnetdiscover's: {shorten(line, 60)!r}")
    if not own:
        raise ValueError("has no Switch or Ca record; give what ibnetdiscover prints by default")
