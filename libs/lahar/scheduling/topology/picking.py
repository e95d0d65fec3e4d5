"""Which of a gang's pods to place next, when they come in parts."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping

from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Batch, Gang, Need, Pod
from lahar.scheduling.selection import Selection
from lahar.scheduling.topology.layout import Layout, Part


class Picker:
    """A part is picked with all the pods that it lacks, or not at all. It picks once."""

    def __init__(
        self,
        gang: Gang,
        layout: Layout,
        policy: Policy,
        allowed: Mapping[Batch, int],
        passed_over: Collection[Part],
    ) -> None:
        layout.settle()
        self._gang = gang
        self._layout = layout
        self._policy = policy
        self._allowed = allowed
        self._passed_over = set(passed_over)
        self._picked: dict[Batch, list[Pod]] = {batch: [] for batch in allowed}
        self._pods: set[Pod] = set()
        self._parts: set[Part] = set()

    def pick(self, need: Need) -> Selection | None:
        """Parts that have begun come first. Then each rule's minimum, each role's, and the rest."""
        layout = self._layout
        for part in sorted(layout.begun, key=lambda each: (not each.is_broken, each.key)):
            if len(self._pods) < need.pods and (part.is_broken or not need.is_for_a_part):
                self._take_part(part)
        if need.is_for_a_part:
            return self._selection() if self._pods else None
        for place, tally in enumerate(layout.tallies):
            taken = sum(part.key[0] == place for part in self._parts)
            if not self._take_parts(place, tally.rule.minimum - len(tally.whole) - taken):
                return None
        for role, count in (*need.by_role, (None, need.pods)):
            if not self._take_pods(role, count):
                return None
        return self._selection()

    def _selection(self) -> Selection:
        return {batch: pods for batch, pods in self._picked.items() if pods}

    def _take_parts(self, place: int, count: int) -> bool:
        for pod in self._in_order(lambda _: True) if count > 0 else ():
            part = pod.part
            if part and part.key[0] == place and self._is_closed(part) and self._take_part(part):
                count -= 1
                if not count:
                    break
        return count <= 0

    def _take_pods(self, role: str | None, count: int) -> bool:
        lists = [pods for batch, pods in self._picked.items() if role in (None, batch.role)]
        for pod in self._in_order(lambda batch: role in (None, batch.role)):
            if sum(map(len, lists)) >= count:
                break
            if pod.part and self._is_closed(pod.part):
                self._take_part(pod.part, first=pod)
            elif pod not in self._pods and pod.part not in self._passed_over:
                self._take([pod])
        return sum(map(len, lists)) >= count

    def _is_closed(self, part: Part) -> bool:
        """Whether a pod of it cannot be picked by itself."""
        return part.lacking > 0 and part not in self._parts

    def _take_part(self, part: Part, first: Pod | None = None) -> bool:
        if part in self._passed_over or len(part.waiting) < part.lacking:
            return False
        pods = sorted(part.waiting, key=self._policy.pod_key)
        if first and first is not pods[0]:
            pods.sort(key=lambda pod: pod is not first)
        if self._take(pods[: part.lacking]):
            self._parts.add(part)
            return True
        if len(pods) == part.lacking:
            self._passed_over.add(part)
        return False

    def _take(self, pods: list[Pod]) -> bool:
        batches = [self._gang.batches[pod.role, pod.shape] for pod in pods]
        if any(len(self._picked[b]) + n > self._allowed[b] for b, n in Counter(batches).items()):
            return False
        for pod, batch in zip(pods, batches, strict=True):
            self._picked[batch].append(pod)
        self._pods.update(pods)
        return True

    def _in_order(self, is_wanted: Callable[[Batch], bool]) -> Iterator[Pod]:
        batches = (each for each, most in self._allowed.items() if most and is_wanted(each))
        return heapq.merge(*map(self._policy.in_order, batches), key=self._policy.pod_key)
