"""The fabric fields of nvidia-smi: from `-q`, from `-q -x`, or from `--query-gpu` as CSV."""

import csv
import re
from collections.abc import Iterator
from uuid import UUID
from xml.etree import ElementTree

from lahar.api.errors import shorten

# One GPU's fields, by their names in lower case and with only the letters.
_Fields = dict[str, str]

_STATE, _STATUS, _CLUSTER, _CLIQUE = "state", "status", "clusteruuid", "cliqueid"
_ABSENT = ("n/a", "not supported")
_NO_CLUSTER = UUID(int=0)


def read_clique(text: str) -> str:
    """The node's ClusterUUID.CliqueId, or "" if its GPUs are in no domain that spans nodes."""
    text = text.strip()
    if text.startswith("<"):
        gpus = list(_in_xml(text))
    else:
        gpus = list(_in_listing(text)) or list(_in_csv(text))
    if not gpus:
        raise ValueError(f"has none of nvidia-smi's fabric fields: {shorten(text, 60)!r}")
    cliques = set(map(_clique_of, gpus)) - {""}
    if len(cliques) > 1:
        raise ValueError(f"its GPUs are in {len(cliques)} different cliques")
    return cliques.pop() if cliques else ""


def clique_in_label(value: str) -> str:
    """GPU Feature Discovery joins the same two fields."""
    return "" if value.startswith(str(_NO_CLUSTER)) else value.lower()


def _clique_of(gpu: _Fields) -> str:
    if gpu.get(_STATE, "").lower() in _ABSENT:
        return ""
    for name, good in ((_STATE, "completed"), (_STATUS, "success")):
        if gpu.get(name, good).lower() != good:
            raise ValueError(f"a GPU's fabric {name} is {shorten(gpu[name], 40)!r}")
    if gpu.get(_CLUSTER, "").lower() in _ABSENT:
        return ""
    try:
        cluster, clique = UUID(gpu[_CLUSTER]), int(gpu[_CLIQUE])
    except (KeyError, ValueError):
        raise ValueError("a GPU lacks a valid ClusterUUID or CliqueId") from None
    # A machine whose NVSwitches are its own has zeros, like every other such machine.
    return "" if cluster == _NO_CLUSTER else f"{cluster}.{clique}"


def _key(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _in_xml(text: str) -> Iterator[_Fields]:
    if "<!ENTITY" in text:
        raise ValueError("its XML declares entities, which nvidia-smi's does not")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"bad XML: {error}") from None
    for fabric in root.iterfind("gpu/fabric"):
        yield {_key(each.tag): (each.text or "").strip() for each in fabric}


def _in_listing(text: str) -> list[_Fields]:
    gpus: list[_Fields] = []
    heading = None  # The indentation of "Fabric", while in that section.
    for line in filter(str.strip, text.split("\n")):
        indentation = len(line) - len(line.lstrip())
        name, _, value = line.partition(":")
        if line.strip() == "Fabric":
            gpus.append({})
            heading = indentation
        elif heading is not None and indentation > heading:
            gpus[-1].setdefault(_key(name), value.strip())
        else:
            heading = None
    return gpus


def _in_csv(text: str) -> Iterator[_Fields]:
    try:
        rows = [[cell.strip(" \t[]") for cell in row] for row in csv.reader(text.split("\n"))]
    except csv.Error as error:
        raise ValueError(f"bad CSV: {error}") from None
    rows = [row for row in rows if any(row)]
    if rows and _CLUSTER in (names := [_key(cell).removeprefix("fabric") for cell in rows[0]]):
        for row in rows[1:]:
            if len(row) != len(names):
                raise ValueError(f"a row has {len(row)} fields, and the header {len(names)}")
            yield dict(zip(names, row, strict=True))
    elif all(len(row) == 2 for row in rows):
        # With noheader, only these two can be told apart: the clique is the shorter.
        yield from (
            dict(zip((_CLIQUE, _CLUSTER), sorted(row, key=len), strict=True)) for row in rows
        )
