"""Whether a gang could start, by trying every seating. It shares no code with the engine."""

import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

from lahar.api import names
from lahar.api.holds import read_hold
from lahar.api.objects import annotations_of, key_of, labels_of
from lahar.api.pods import ENDED_PHASES, group_key_of, is_terminating, node_of, phase_of, queue_of
from lahar.api.queue_tree import terms_of
from lahar.api.resources import node_allocatable, pod_request
from tests.scheduling.reference import REQUIRED


class Pod(NamedTuple):
    """With only the rules that `RandomWork` gives out."""

    key: str
    gang: str
    role: str
    queue: str
    scheduler: str
    node: str
    request: Counter
    priority: int
    is_preemptable: bool
    selector: dict
    tolerates: bool
    has_port: bool
    is_shy: bool
    shuns_by: str  # The topology key within which it wants no shy pod.


class Oracle:
    """The cluster as it will be once its terminating pods have gone."""

    def __init__(self, objects):
        self.nodes = dict(objects["Node"])
        self.queues = {name: terms_of(each) for name, each in objects["Queue"].items()}
        self.holds = {key: read_hold(each) for key, each in objects["Hold"].items()}
        self._room = {name: node_allocatable(each) for name, each in self.nodes.items()}
        self._objects = objects
        self.placed, self.waiting, self._finished = [], [], []
        for obj in objects["Pod"].values():
            if phase_of(obj) in ENDED_PHASES:
                self._finished.append(self._read(obj))
            elif not is_terminating(obj):
                (self.placed if node_of(obj) else self.waiting).append(self._read(obj))

    def line_of(self, queue):
        return (
            [] if queue == names.ROOT_QUEUE else [queue, *self.line_of(self.queues[queue].parent)]
        )

    def is_under_guarantee(self, queue):
        return any(self.queues[each].guarantee for each in self.line_of(queue))

    def used_in(self, queue, pods):
        return asked_by(pod for pod in pods if queue in self.line_of(pod.queue))

    def is_whole(self, gang, pods):
        group = self._objects["PodGroup"].get(gang)
        roles = Counter(pod.role for pod in (*pods, *self._finished) if pod.gang == gang)
        spec = group["spec"] if group else {"minMember": 1}
        return roles.total() >= spec["minMember"] and roles >= Counter(spec.get("minTaskMember"))

    def minimums_of(self, gang):
        """Each smallest set of its waiting pods with which it would be whole."""
        waiting = [pod for pod in self.waiting if pod.gang == gang]
        for size in range(1, len(waiting) + 1):
            sets = itertools.combinations(waiting, size)
            if found := [each for each in sets if self.is_whole(gang, [*self.placed, *each])]:
                return found
        return []

    def could_start(self, pods, beside, holds=(), nodes=None):
        return self.is_within_quota(pods, beside, holds) and self.has_seats(
            pods, beside, holds, nodes
        )

    def has_seats(self, pods, beside, holds=(), nodes=None):
        free = {
            name: Counter(self._room[name]) for name in (self.nodes if nodes is None else nodes)
        }
        taken = [(pod.node, pod.request) for pod in beside]
        for node, amounts in (*taken, *(each for hold in holds for each in hold.room.items())):
            free.get(node, Counter()).subtract(amounts)
        seats = {key: node for hold in holds for key, node in hold.seats.items()}
        expected = [pod._replace(node=seats[pod.key]) for pod in self.waiting if pod.key in seats]
        return self._seat(list(pods), [*beside, *expected], free)

    def is_within_quota(self, pods, beside, holds=()):
        """Within each capability, and either its own guarantee or what the others' leave free."""
        asked, line, after = asked_by(pods), self.line_of(pods[0].queue), [*beside, *pods]

        def taken_in(queue):
            held = (Counter(hold.quota) for hold in holds if queue in self.line_of(hold.queue))
            return sum(held, self.used_in(queue, after))

        def unmet_below(parent):
            children = (name for name, terms in self.queues.items() if terms.parent == parent)
            return sum((unmet(each) for each in children if each != names.ROOT_QUEUE), Counter())

        def unmet(queue):
            return (Counter(self.queues[queue].guarantee) - taken_in(queue)) | unmet_below(queue)

        for queue in line:
            limits, taken = self.queues[queue].capability, taken_in(queue)
            if any(taken[name] > limit for name, limit in limits.items() if name in asked):
                return False
        free = sum(map(Counter, self._room.values()), Counter())
        free.subtract(sum((Counter(hold.quota) for hold in holds), asked_by(after)))
        own, taken = self.queues[line[0]].guarantee, taken_in(line[0])
        return all(
            free[name] >= amount or taken[name] <= own.get(name, 0)
            for name, amount in unmet_below(names.ROOT_QUEUE).items()
            if name in asked
        )

    def units_of(self, victims):
        """A unit is one pod that its gang can spare, or else all that is taken of the gang."""
        by_gang = defaultdict(list)
        for pod in victims:
            by_gang[pod.gang].append(pod)
        left = without(self.placed, victims)
        spares = [[p] for gang, pods in by_gang.items() if self.is_whole(gang, left) for p in pods]
        return spares, [pods for gang, pods in by_gang.items() if not self.is_whole(gang, left)]

    def ways_to_spare(self, pods):
        """Each largest set of these pods without which their gangs are still whole."""

        def ways_of(gang):
            own = [pod for pod in pods if pod.gang == gang]
            for size in range(len(own), 0, -1):
                sets = itertools.combinations(own, size)
                if found := [s for s in sets if self.is_whole(gang, without(self.placed, s))]:
                    return found
            return [()]

        for way in itertools.product(*map(ways_of, dict.fromkeys(pod.gang for pod in pods))):
            yield [pod for each in way for pod in each]

    def _seat(self, pods, beside, free):
        if not pods:
            return True
        for node, room in free.items():
            pod = pods[0]._replace(node=node)
            if all(room[name] >= n for name, n in pod.request.items()) and self._may(pod, beside):
                left = room.copy()
                left.subtract(pod.request)
                if self._seat(pods[1:], [*beside, pod], free | {node: left}):
                    return True
        return False

    def _may(self, pod, beside):
        node = self.nodes[pod.node]
        labels = labels_of(node)
        if not pod.selector.items() <= labels.items():
            return False
        if node["spec"].get("taints") and not pod.tolerates:
            return False
        for other in beside:
            if pod.has_port and other.has_port and other.node == pod.node:
                return False
            keys = [a.shuns_by for a, b in ((pod, other), (other, pod)) if a.shuns_by and b.is_shy]
            if any(labels[key] == labels_of(self.nodes[other.node])[key] for key in keys):
                return False
        return True

    def _read(self, obj):
        spec, notes = obj["spec"], annotations_of(obj)
        group = self._objects["PodGroup"].get(group_key_of(obj))
        priority = self._objects["PriorityClass"].get(
            (group or obj)["spec"].get("priorityClassName")
        )
        terms = spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED)
        return Pod(
            key=key_of(obj),
            gang=group_key_of(obj) or key_of(obj),
            role=notes.get(names.TASK_SPEC, ""),
            queue=group["spec"]["queue"] if group else queue_of(obj),
            scheduler=spec["schedulerName"],
            node=node_of(obj),
            request=Counter(pod_request(spec)),
            priority=priority["value"] if priority else 0,
            is_preemptable=notes.get(names.PREEMPTABLE) != "false",
            selector=spec.get("nodeSelector", {}),
            tolerates=bool(spec.get("tolerations")),
            has_port="ports" in spec["containers"][0],
            is_shy=labels_of(obj).get("app") == "shy",
            shuns_by=terms[0]["topologyKey"] if terms else "",
        )


def asked_by(pods):
    return sum((pod.request for pod in pods), Counter())


def without(pods, others):
    keys = {pod.key for pod in others}
    return [pod for pod in pods if pod.key not in keys]
