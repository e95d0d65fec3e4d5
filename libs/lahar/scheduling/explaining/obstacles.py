"""The pods and holds in a gang's way, by the names that users know."""

import math

from lahar.api.explanations import Obstacle
from lahar.api.kinds import JOB, POD, POD_GROUP
from lahar.api.objects import split_key
from lahar.scheduling.explaining.way import Way, end_of
from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.state import ClusterState

_MOST_NAMED = 10
_Work = tuple[str, str]  # A kind and a key.


def obstacles_in(way: Way, state: ClusterState) -> tuple[tuple[Obstacle, ...], int]:
    """The first few, and how many more there are. Each is named once, for its first cause."""
    found: dict[_Work, tuple[str, list[Pod]]] = {}
    for cause, holds in (("HeldRoom", way.room_holds), ("HeldQuota", way.quota_holds)):
        for held in sorted(holds, key=lambda each: each.hold.order):
            if gang := state.holder_of(held.hold):
                found.setdefault(_work_of(gang, gang.key), (cause, []))
    holders = len(found)
    for cause, pods in (("Room", way.on_nodes), ("Quota", way.in_quota), ("Leaving", way.leaving)):
        by_work: dict[_Work, list[Pod]] = {}
        for pod in dict.fromkeys(pods):
            by_work.setdefault(_work_of(pod.gang, pod.key), []).append(pod)
        for work in sorted(by_work, key=lambda each: (-len(by_work[each]), each)):
            found.setdefault(work, (cause, by_work[work]))
    listed = list(found.items())
    # However many holders there are, some of the work that must end is named.
    del listed[_MOST_NAMED // 2 : holders]
    named = tuple(_obstacle(*work, *why) for work, why in listed[:_MOST_NAMED])
    return named, len(found) - len(named)


def _work_of(gang: Gang, pod_key: str) -> _Work:
    if not gang.group:
        return POD, pod_key
    return (JOB, gang.group.job[0]) if gang.group.job else (POD_GROUP, gang.key)


def _obstacle(kind: str, key: str, cause: str, pods: list[Pod]) -> Obstacle:
    end = math.inf if cause == "Leaving" else max(map(end_of, pods), default=math.inf)
    namespace, name = split_key(key)
    return Obstacle(kind, namespace, name, cause, len(pods), end if end < math.inf else None)
