"""cdp: a pod is not evicted until its cool-down has passed."""

from lahar.api.changes import Change
from lahar.api.group_terms import COOLDOWN_TIME
from lahar.api.kinds import POD
from lahar.api.times import parse_duration
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import NO_ROW, Pod
from lahar.scheduling.state import ClusterState


class Cooldown:
    kinds = frozenset({POD})
    pod_annotations = (COOLDOWN_TIME,)

    def __init__(self, arguments: Arguments) -> None:
        self._now = 0.0
        # Of a pod that another scheduler placed, the engine may never learn when that was.
        self._first_seen: dict[str, float] = {}
        self._just_seen: set[str] = set()

    def observe(self, change: Change, state: ClusterState) -> None:
        key, pod = change.key, state.pods.get(change.key)
        if not (pod and pod.started is None and pod.row != NO_ROW and _cooldown_of(pod)):
            self._first_seen.pop(key, None)
            self._just_seen.discard(key)
        elif key not in self._first_seen:
            self._just_seen.add(key)

    def tick(self, state: ClusterState, now: float) -> None:
        self._now = now
        while self._just_seen:
            self._first_seen[self._just_seen.pop()] = now

    def spared_until(self, pod: Pod) -> float:
        if not (cooldown := _cooldown_of(pod)):
            return 0.0
        since = self._first_seen.get(pod.key, self._now) if pod.started is None else pod.started
        return since + cooldown


def _cooldown_of(pod: Pod) -> float:
    given = pod.labels.get(COOLDOWN_TIME)
    if given is None:
        given = dict(pod.shape.constraints.annotations).get(COOLDOWN_TIME)
    try:
        return parse_duration(given) if given else 0.0
    except ValueError:
        return 0.0  # Admission has refused bad values, so only a pod from elsewhere can have one.
