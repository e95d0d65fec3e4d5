"""A seeded cluster that keeps changing, with the engine on it and no controllers."""

import itertools
import random

from lahar.api.changes import Change, Create, Delete, Replace, SetStatus
from lahar.api.objects import key_of, version_of
from lahar.api.plans import Verdict
from lahar.api.pods import ENDED_PHASES, is_terminating, node_of, phase_of
from lahar.promises import PromiseChecker
from lahar.scheduling.config import load_config
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.memory import MemoryCluster
from tests.scheduling.reference import PREFERRED, REQUIRED
from tests.support import objects

# Without overcommit, whose only effect is on when controllers create pods.
CONFIG = load_config(
    b"""
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}, {name: binpack}]
"""
)
PRIORITIES = {"low": 1, "high": 9}
APPS, ZONES, NAMESPACES = ("web", "db", "train"), ("a", "b", "c"), ("default", "default", "other")
TOPOLOGY_KEYS = ("kubernetes.io/hostname", "zone")


class RandomCluster:
    def __init__(self, seed, *, queues=1, neighbour_rules=True, unlike_members=True, losses=True):
        self.chance = random.Random(seed)
        self.now = 0.0
        self.cluster = MemoryCluster()
        self.scheduler = Scheduler(CONFIG)
        self.checker = PromiseChecker()
        self._neighbour_rules = neighbour_rules
        self._unlike_members = unlike_members
        self._losses = losses
        self._queues = [f"q{index}" for index in range(queues)]
        self._numbers = itertools.count()
        # Few enough that gangs often ask for the same, and so wait in line together.
        self._specs = [self._pod_spec() for _ in range(6)]
        classes = [objects.manifest("PriorityClass", n, value=v) for n, v in PRIORITIES.items()]
        nodes = [self._node(f"n{next(self._numbers)}") for _ in range(self.chance.randint(2, 24))]
        self.write(map(Create, [*classes, *nodes, *map(self._queue, self._queues)]))

    def all(self, kind):
        return list(self.cluster.objects[kind].values())

    def holding_room(self):
        return [p for p in self.all("Pod") if node_of(p) and phase_of(p) not in ENDED_PHASES]

    def write(self, writes):
        self._publish(self.cluster.write(writes, self.now))

    def change(self):
        changes = {
            self._add_gang: 10,
            self._end_gang: 3,
            self._end_pod: 3,
            self._delete_pod: 2 * self._losses,
            self._add_node: 1,
            self._alter_node: 2,
            self._remove_node: 1,
            self._alter_queue: 1,
        }
        self.now += self.chance.choice([1, 1, 10])
        for change in self.chance.choices(list(changes), list(changes.values()), k=5):
            change()

    def plans(self, refusal=lambda: None):
        """Schedule until nothing is due. Each plan is yielded just before it is committed."""
        scheduler = self.scheduler
        for _ in range(200):
            if (due := scheduler.next_due()) is None or due > self.now:
                return
            plans = scheduler.schedule(self.now)
            conflict = refusal()
            scheduler.settle([Verdict(conflict)] * len(plans), self.now)
            for plan in [] if conflict else plans:
                yield plan
                self._publish(list(self.cluster.commit(plan, self.now)))
            self.write(scheduler.report(self.now))
        raise AssertionError("the scheduler never comes to rest")

    def restart_scheduler(self):
        self.scheduler = Scheduler(CONFIG)
        stored = [obj for kind in sorted(self.scheduler.kinds) for obj in self.all(kind)]
        self.chance.shuffle(stored)
        for obj in stored:
            self.scheduler.observe(Change(obj["kind"], key_of(obj), obj))

    def delete_all(self, kind):
        self.write([_delete(obj, force=True) for obj in self.all(kind)])

    def _publish(self, changes):
        self.checker.observe(changes)
        for change in changes:
            if change.kind in self.scheduler.kinds:
                self.scheduler.observe(change)

    def _sometimes(self, odds, fields):
        return fields if self.chance.random() < odds else {}

    def _some(self, candidates):
        return self.chance.sample(candidates, min(len(candidates), 1))

    def _add_gang(self):
        pick = self.chance
        name, namespace = f"g{next(self._numbers)}", pick.choice(NAMESPACES)
        sizes = {"worker": pick.choice([1, 1, 2, 3, 4, 6, 20])}
        sizes |= self._sometimes(0.3 * self._unlike_members, {"ps": pick.randint(1, 2)})
        minimums = {role: pick.choice([n, n, pick.randint(0, n)]) for role, n in sizes.items()}
        group = objects.pod_group(
            name,
            max(sum(minimums.values()) + pick.choice([0, 0, -1]), 1),
            pick.choice(self._queues),
            namespace,
            minTaskMember=minimums,
            priorityClassName=pick.choice(list(PRIORITIES)),
        )
        pods = []
        for role, size in sizes.items():
            spec, labels = pick.choice(self._specs), {"app": pick.choice(APPS)}
            annotations = {"volcano.sh/task-spec": role}
            pods += [
                objects.pod(f"{name}-{role}-{index}", name, namespace, labels, annotations, **spec)
                for index in range(size)
            ]
        self.write(map(Create, pick.choice([[group, *pods], [*pods, group]])))

    def _end_gang(self):
        for group in self._some(self.all("PodGroup")):
            pods = [
                p for p in self.all("Pod") if p["metadata"]["name"].startswith(f"{_name(group)}-")
            ]
            self.write([_delete(obj, force=True) for obj in (group, *pods)])

    def _end_pod(self):
        for pod in self._some([p for p in self.holding_room() if not is_terminating(p)]):
            self.write([SetStatus("Pod", key_of(pod), {"phase": "Succeeded"}, version_of(pod))])

    def _delete_pod(self):
        """A pod that was marked is removed, and replaced as a controller would."""
        for pod in self._some(self.holding_room()):
            self.write([_delete(pod, force=is_terminating(pod))])
            if is_terminating(pod):
                kept = ("name", "namespace", "labels", "annotations")
                metadata = {key: pod["metadata"][key] for key in kept}
                spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
                self.write([Create(pod | {"metadata": metadata, "spec": spec, "status": {}})])

    def _add_node(self):
        self.write([Create(self._node(f"n{next(self._numbers)}"))])

    def _alter_node(self):
        for node in self._some(self.all("Node")):
            self.write([Replace(self._node(_name(node)), version_of(node))])

    def _remove_node(self):
        self.write([_delete(node) for node in self._some(self.all("Node"))])

    def _alter_queue(self):
        for queue in self._some(self.all("Queue")):
            self.write([Replace(self._queue(_name(queue)), version_of(queue))])

    def _queue(self, name):
        pick, has_rivals = self.chance, len(self._queues) > 1
        return objects.queue(
            name,
            weight=pick.randint(1, 3),
            **self._sometimes(0.4, {"capability": objects.quantities(cpu=pick.randint(0, 60))}),
            **self._sometimes(0.2 * has_rivals, {"guarantee": {"resource": {"cpu": "6"}}}),
        )

    def _node(self, name):
        pick = self.chance
        effect = pick.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        node = objects.node(
            name,
            cpu=pick.choice([4, 8, 8, 24]),
            memory=pick.choice(["8Gi", "32Gi", "100G"]),
            gpus=pick.choice([None, 2, 8]),
            pods=pick.choice([3, 110, 110]),
            labels=self._sometimes(0.9, {"zone": pick.choice(ZONES)})
            | self._sometimes(0.6, {"rack": pick.choice(["1", "2", "10", "x"])}),
            **self._sometimes(0.1, {"unschedulable": True}),
            **self._sometimes(0.25, {"taints": [{"key": "team", "value": "a", "effect": effect}]}),
        )
        image = {"names": ["busybox:latest"], "sizeBytes": pick.randint(1, 3000) * 2**20}
        node["status"] |= self._sometimes(0.2, {"images": [image]})
        return node

    def _pod_spec(self):
        pick = self.chance
        tolerations = [{"operator": "Exists"}, {"key": "team", "value": pick.choice("ab")}]
        node_affinity = self._sometimes(
            0.25, {REQUIRED: {"nodeSelectorTerms": [self._node_term(), self._node_term()]}}
        ) | self._sometimes(0.25, {PREFERRED: [{"weight": 7, "preference": self._node_term()}]})
        spec = {
            "cpu": pick.choice([None, "250m", 1, 1, 2, 3, 7]),
            "memory": pick.choice([None, "1Gi", "3G", "7Gi"]),
            "gpus": pick.choice([None, None, 1, 2]),
            "affinity": {"nodeAffinity": node_affinity},
            **self._sometimes(0.15, {"nodeSelector": {"zone": pick.choice(ZONES)}}),
            **self._sometimes(0.3, {"tolerations": [pick.choice(tolerations)]}),
        }
        if self._neighbour_rules:
            port = objects.host_port(80, pick.choice([None, "127.0.0.2", "127.0.0.3"]))
            spec |= self._sometimes(0.15, {"container": port})
            spec |= self._sometimes(0.3, {"topologySpreadConstraints": [self._spread()]})
            for field in ("podAffinity", "podAntiAffinity"):
                preference = {"weight": pick.randint(1, 100), "podAffinityTerm": self._pod_term()}
                spec["affinity"][field] = self._sometimes(0.15, {REQUIRED: [self._pod_term()]})
                spec["affinity"][field] |= self._sometimes(0.15, {PREFERRED: [preference]})
        return spec

    def _node_term(self):
        pick = self.chance
        key, operator, values = pick.choice(
            [
                ("zone", "In", pick.sample(ZONES, 2)),
                ("zone", "NotIn", pick.sample(ZONES, 1)),
                ("rack", "Exists", []),
                ("rack", "DoesNotExist", []),
                ("rack", pick.choice(["Gt", "Lt"]), ["2"]),
                ("metadata.name", pick.choice(["In", "NotIn"]), ["n1"]),
            ]
        )
        field = "matchFields" if key == "metadata.name" else "matchExpressions"
        return {field: [{"key": key, "operator": operator, "values": values}]}

    def _selector(self):
        pick = self.chance
        expression = {"key": "app", "operator": pick.choice(["In", "NotIn"])}
        by_expression = {"matchExpressions": [expression | {"values": pick.sample(APPS, 2)}]}
        return pick.choice([by_expression, {"matchLabels": {"app": pick.choice(APPS)}}])

    def _pod_term(self):
        term = {"topologyKey": self.chance.choice(TOPOLOGY_KEYS), "labelSelector": self._selector()}
        return term | self._sometimes(0.3, {"namespaces": ["default", "other"]})

    def _spread(self):
        pick = self.chance
        return {
            "topologyKey": pick.choice(TOPOLOGY_KEYS),
            "labelSelector": self._selector(),
            "maxSkew": pick.randint(1, 2),
            "whenUnsatisfiable": pick.choice(["DoNotSchedule", "ScheduleAnyway"]),
            **self._sometimes(0.2, {"minDomains": 3}),
            **self._sometimes(0.3, {"nodeAffinityPolicy": "Ignore"}),
            **self._sometimes(0.3, {"nodeTaintsPolicy": "Honor"}),
        }


def _name(obj):
    return obj["metadata"]["name"]


def _delete(obj, force=False):
    return Delete(obj["kind"], key_of(obj), obj["metadata"]["uid"], force=force)
