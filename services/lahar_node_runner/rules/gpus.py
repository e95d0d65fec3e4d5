"""Which GPUs the node has, and which of them each pod and container gets."""

from collections.abc import Collection, Mapping, Sequence

from lahar.api.objects import Json
from lahar.api.resources import GPU, is_sidecar, pod_request
from lahar_node_runner.rules.spec import BlockedError, all_containers, init_containers

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def visible_gpus(uuids: Mapping[str, str], selection: str | None) -> list[str]:
    """The indices that a CUDA_VISIBLE_DEVICES selects. As in CUDA, a bad entry ends the list."""
    if selection is None:
        return list(uuids)
    visible: list[str] = []
    for entry in map(str.strip, selection.split(",")):
        matches = [
            index
            for index, uuid in uuids.items()
            if entry == index or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if len(matches) != 1 or matches[0] in visible:
            break
        visible += matches
    return visible


def pick_gpus(spec: Json, devices: Sequence[str], taken: Collection[str]) -> list[str]:
    needed = pod_request(spec).get(GPU, 0)
    free = [device for device in devices if device not in taken]
    if len(free) < needed:
        message = f"needs {needed} GPUs, and {len(free)} of this machine's {len(devices)} are free"
        raise BlockedError("WaitingForGPUs", message)
    return free[:needed]


def container_gpus(spec: Json, name: str, pod_gpus: Sequence[str]) -> Sequence[str]:
    """Containers that run at the same time share none. An init container's are used again."""
    first = 0
    for container in all_containers(spec):
        needed = pod_request({"containers": [container]}).get(GPU, 0)
        if container["name"] == name:
            return pod_gpus[first : first + needed]
        if is_sidecar(container) or container not in init_containers(spec):
            first += needed
    raise KeyError(name)
