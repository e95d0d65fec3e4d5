"""A snapshot, and its file. Every later release must open the files that this one writes."""

from dataclasses import dataclass
from typing import Any

import orjson

from lahar.api.admission import is_namespace
from lahar.api.errors import InvalidError, Problem, shorten
from lahar.api.kinds import ALL_KINDS, NODE, POD
from lahar.api.manifests import decode_text
from lahar.api.objects import Json, key_of
from lahar.api.resources import amounts_of, pod_request
from lahar.api.times import format_timestamp, parse_timestamp
from lahar.simulation.allow_list import SHAPES, allowed

FORMAT, VERSION = "lahar-snapshot", 1
FROM_KUBERNETES, FROM_GATEWAY = "kubernetes", "gateway"
_FIELDS: dict[str, tuple[type, ...]] = {
    "takenAt": (str,),
    "source": (str,),
    "warnings": (list,),
    "schedulerConfig": (dict, type(None)),
    "objects": (list,),
}


@dataclass(frozen=True, slots=True)
class Snapshot:
    taken_at: float
    source: str
    warnings: list[str]  # What it lacks.
    config: Json | None
    objects: list[Json]  # Those of a kind are in the order of their arrival.


def encode(snapshot: Snapshot) -> bytes:
    """JSON, with one object a line."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "takenAt": format_timestamp(snapshot.taken_at),
        "source": snapshot.source,
        "warnings": snapshot.warnings,
        "schedulerConfig": snapshot.config,
    }
    lines = b",\n".join(map(orjson.dumps, snapshot.objects))
    return b'%s,"objects":[\n%s\n]}\n' % (orjson.dumps(head).removesuffix(b"}"), lines)


def decode(data: bytes, source: str) -> Snapshot:
    try:
        return _snapshot_in(_parsed(data, source))
    except ValueError as error:
        raise InvalidError([Problem("", str(error), source)]) from None


def _parsed(data: bytes, source: str) -> Any:
    try:
        return orjson.loads(data if data.startswith(b'{"') else decode_text(data, source))
    except orjson.JSONDecodeError as error:
        cause = f"line {error.lineno}: {error.msg}"
        raise ValueError(f"is not a whole file of `lahar snapshot` ({cause})") from None


def _snapshot_in(file: Any) -> Snapshot:
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ValueError("is not a file of `lahar snapshot`; manifests go with -f")
    if (version := file.get("version")) != VERSION:
        raise ValueError(
            f"has the format version {shorten(repr(version))}, and this release of Lahar reads "
            f"version {VERSION}; use the release that wrote it, or a later one"
        )
    if strange := file.keys() - {"format", "version", *_FIELDS}:
        raise ValueError(f"has the unknown field {shorten(min(strange))!r}")
    for field, types in _FIELDS.items():
        if field not in file or not isinstance(file[field], types):
            raise ValueError(f"{field} is missing, or of the wrong type")
    if file["source"] not in (FROM_KUBERNETES, FROM_GATEWAY):
        raise ValueError(f"source must be {FROM_KUBERNETES} or {FROM_GATEWAY}")
    objects: dict[tuple[str, str], Json] = {}
    for number, given in enumerate(file["objects"], start=1):
        try:
            obj = _checked(given)
        except KeyError as error:
            raise ValueError(f"object {number} lacks {error}") from None
        except ValueError as error:
            raise ValueError(f"object {number}: {error}") from None
        except TypeError:
            raise ValueError(f"object {number} has an amount that is not a quantity") from None
        if objects.setdefault((obj["kind"], key_of(obj)), obj) is not obj:
            raise ValueError(f"has the {obj['kind']} {key_of(obj)} twice")
    taken_at, warnings = parse_timestamp(file["takenAt"]), list(map(str, file["warnings"]))
    return Snapshot(
        taken_at, file["source"], warnings, file["schedulerConfig"], [*objects.values()]
    )


def _checked(given: Any) -> Json:
    if not isinstance(given, dict) or str(given.get("kind")) not in SHAPES:
        raise ValueError("it is of no kind that a snapshot holds")
    obj = allowed(given)
    metadata, status = obj["metadata"], obj.get("status", {})
    scope = ["namespace"] if ALL_KINDS[obj["kind"]].namespaced else []
    _require(obj, "", "apiVersion")
    _require(metadata, "metadata.", "name", "uid", *scope)
    for owner in metadata.get("ownerReferences", ()):
        _require(owner, "metadata.ownerReferences[].", "apiVersion", "kind", "name", "uid")
    if scope and not is_namespace(metadata["namespace"]):
        raise ValueError(f"{shorten(metadata['namespace'])!r} is not the name of a namespace")
    parse_timestamp(metadata["creationTimestamp"])
    if obj["kind"] == POD:
        pod_request(obj["spec"])
        for container in (*obj["spec"]["containers"], *obj["spec"].get("initContainers", ())):
            _require(container, "spec.containers[].", "name")
        parse_timestamp(status.get("startTime", metadata["creationTimestamp"]))
    elif obj["kind"] == NODE:
        amounts_of(status.get("allocatable", {}))
    return obj


def _require(mapping: Json, path: str, *fields: str) -> None:
    for field in fields:
        if not mapping.get(field):
            raise KeyError(path + field)
