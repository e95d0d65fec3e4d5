"""Imagined pods, for trials of a job whose own are not made until it is enqueued."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from lahar.api.objects import Json, key_of
from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.state import ClusterState

Sample = tuple[Json, int]  # A task's first pod, and its replicas.
PodReader = Callable[[str, Json, Gang], Pod]

_MOST_PODS = 4096


@contextmanager
def stand_ins(
    state: ClusterState, gang: Gang, samples: Sequence[Sample], read: PodReader
) -> Iterator[None]:
    pods = [] if gang.pods or gang.enqueued else _imagined(gang, samples, read)
    role_counts = dict(gang.role_counts)
    for pod in pods:
        state.add_pod(pod)
    try:
        yield
    finally:
        for pod in pods:
            state.remove_pod(pod)
        gang.role_counts = role_counts


def _imagined(gang: Gang, samples: Sequence[Sample], read: PodReader) -> list[Pod]:
    most = max(gang.group.min_member if gang.group else 0, 1)
    firsts = [(read(key_of(obj), obj, gang), min(replicas, most)) for obj, replicas in samples]
    # Each pod's claims would be its own, and do not exist yet.
    is_unknowable = any(pod.bar or pod.mounts for pod, _ in firsts)
    # A task's first pod does not tell which parts the others would be in.
    is_unknowable |= bool(gang.layout and any(rule.keys for rule in gang.layout.terms.rules))
    if is_unknowable or sum(count for _, count in firsts) > _MOST_PODS:
        return []
    # No real pod has a colon in its name.
    return [replace(pod, key=f"{pod.key}:-{n}") for pod, count in firsts for n in range(count)]
