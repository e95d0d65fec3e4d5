"""A container's variables and command line."""

import os
import re
from collections.abc import Mapping, Sequence

from lahar.api.objects import Json
from lahar_node_runner.rules.gpus import VISIBLE_DEVICES
from lahar_node_runner.rules.network import host_name
from lahar_node_runner.rules.sources import IN_ENV_FROM, IN_VALUE_FROM, Sources
from lahar_node_runner.rules.spec import CONFIG_ERROR, BlockedError

VOLUMES_VARIABLE = "POD_VOLUMES"

# A list of what to pass, not of what to hide: the runner's own variables hold credentials.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")
_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")


def base_environment(outer: Mapping[str, str], python_folder: str) -> dict[str, str]:
    """What every pod starts from. Lahar's own Python comes last, so that `python` always exists."""
    inherited = {name: outer[name] for name in _INHERITED if name in outer}
    path = os.pathsep.join((outer.get("PATH") or os.defpath, python_folder))
    return {"HOME": "/", "LANG": "C.UTF-8", **inherited, "PATH": path, "PYTHONUNBUFFERED": "1"}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Kubernetes's rule: $(NAME) is replaced if NAME is known, and $$ stands for $."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def declared_variables(container: Json, sources: Sources) -> dict[str, str]:
    """Those of `envFrom` and `env`. Only these are known to $(NAME)."""
    variables: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        for field in source.keys() & IN_ENV_FROM.keys():
            for key, value in sources.entries(IN_ENV_FROM[field], source[field]).items():
                variables[source.get("prefix", "") + key] = _as_text(value)
    for variable in container.get("env", ()):
        if not (source := variable.get("valueFrom")):
            variables[variable["name"]] = expand(variable.get("value", ""), variables)
        elif (text := _value_from(source, container, sources)) is not None:
            variables[variable["name"]] = text
    for name, text in variables.items():
        if not name or "=" in name or "\0" in name + text:
            message = f"the variable {name!r} has a name or a NUL byte that no process can be given"
            raise BlockedError(CONFIG_ERROR, message)
    return variables


def command_line(container: Json, declared: Mapping[str, str]) -> list[str]:
    return [expand(word, declared) for word in (*container["command"], *container.get("args", ()))]


def process_environment(
    base: Mapping[str, str], pod: Json, declared: Mapping[str, str], gpus: Sequence[str]
) -> dict[str, str]:
    # The indices are nvidia-smi's, which are in the order of the bus.
    devices = {VISIBLE_DEVICES: ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return {**base, "HOSTNAME": host_name(pod), **declared, **devices}


def _value_from(source: Json, container: Json, sources: Sources) -> str | None:
    for field in source.keys() & IN_VALUE_FROM.keys():
        value = sources.entry(IN_VALUE_FROM[field], source[field], source[field]["key"])
        return None if value is None else _as_text(value)
    return sources.downward(source, container["name"])


def _as_text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")
