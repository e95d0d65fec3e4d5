"""One spelling for each spec, so that a rewrite is not taken for a change.

A client written in Go sends back what it has read with empty structures added, zeros dropped and
"0.5" turned into "500m". Volcano's CRD adds defaults to pod templates that Lahar's does not.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lahar.api.objects import Json
from lahar.api.quantity import parse_quantity
from lahar.api.times import parse_duration

# Each of these values says the same as leaving its field out.
_IMPLIED: Json = {
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "optional", "readOnly"), False),
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), False),
    **dict.fromkeys(("divisor", "hostPort", "minMember", "priority", "replicas"), 0),
    **dict.fromkeys(("initialDelaySeconds", "periodSeconds", "timeoutSeconds"), 0),
    **dict.fromkeys(("failureThreshold", "successThreshold"), 0),
    "iscsiInterface": "default",
    "protocol": "TCP",
}
_PARSERS: dict[str, Callable[[str], object]] = {
    "divisor": parse_quantity,
    "runningEstimate": parse_duration,
    "sizeLimit": parse_quantity,
    "timeout": parse_duration,
}
_QUANTITY_MAPS = frozenset(
    {"capability", "capacity", "deserved", "limits", "minResources", "overhead", "requests"}
    | {"resource"}
)
# Their keys are the author's, and a key counts even if its value is empty.
_NAMED_MAPS = frozenset({"annotations", "labels", "matchLabels", "minTaskMember", "nodeSelector"})


def meaning_of(value: Any, field: str = "") -> Any:
    """Equal for specs that say the same. It is for comparing only, and is not JSON."""
    if isinstance(value, list):
        return [meaning_of(item) for item in value]
    if not isinstance(value, dict):
        return _parsed(_PARSERS[field], value) if field in _PARSERS else value
    if field in _QUANTITY_MAPS:
        return {name: _parsed(parse_quantity, amount) for name, amount in value.items()}
    if field == "plugins":
        # An empty list of arguments still turns its plugin on.
        return {name: (arguments or [],) for name, arguments in value.items()}
    if field in _NAMED_MAPS:
        return value
    meanings = ((key, meaning_of(item, key)) for key, item in value.items())
    return {
        key: item for key, item in meanings if item not in (None, "", [], {}, _IMPLIED.get(key))
    }


def _parsed(parse: Callable[[str], object], value: object) -> object:
    with suppress(ValueError):
        return parse(str(value))
    return value
