"""Seeded nodes, queue trees, configs and arrivals, small enough for a brute-force search."""

import itertools
import math
import random

from lahar.api import names
from tests.support import objects
from tests.support.objects import host_port, quantities, required, term
from tests.support.scenario import ALL_ACTIONS, EVICTING, default_but, plugin

HORIZON, LONGEST_GRACE = 600, 30
PRIORITIES = {"low": 1, "middle": 5, "high": 9}
ZONES = ("a", "b")
ANYWHERE = [{"operator": "Exists"}]


class RandomWork:
    """`sharing` is proportion, capacity, or tree: capacity with its hierarchy."""

    def __init__(self, seed):
        self.chance = pick = random.Random(seed)
        self.sharing = ("tree", "capacity", "proportion")[seed % 3]
        self.nodes = [self._node(f"n{index}") for index in range(pick.randint(2, 5))]
        self.queues, self.leaves = [], []
        total = {
            name: sum(int(each["status"]["allocatable"].get(key, 0)) for each in self.nodes)
            for name, key in (("cpu", "cpu"), ("gpus", "nvidia.com/gpu"))
        }
        self._add_queues("", total, total["cpu"] * 2 // 3, math.inf)
        self._numbers = itertools.count()
        # Few enough that jobs often ask for the same, and so wait in line together.
        self._specs = [self._pod_spec() for _ in range(5)]

    def setting(self):
        classes = [objects.manifest("PriorityClass", n, value=v) for n, v in PRIORITIES.items()]
        return [*classes, *self.nodes, *self.queues]

    def config(self, evicts=True):
        hold = {"after": "60s", "horizon": f"{HORIZON}s", "per-queue": self.chance.choice([1, 2])}
        options = {"actions": EVICTING if evicts else ALL_ACTIONS, "hold": hold}
        if self.sharing == "proportion":
            return default_but(*self._plugins(), **options)
        capacity = plugin("capacity", enableHierarchy=self.sharing == "tree")
        return default_but(capacity, *self._plugins(), without=["proportion"], **options)

    def arrival(self, *, may_be_endless):
        pick = self.chance
        run_for = pick.choice([20, 100, 300, 900, *[None] * 8 * may_be_endless])
        make = pick.choices([self._job, self._lone_pod, self._agent_pod], [7, 2, 1])[0]
        return make(f"j{next(self._numbers)}", pick.choice(self.leaves), run_for)

    def endless_job(self, queue, priority):
        job = self._job(f"j{next(self._numbers)}", queue, None)
        job["spec"]["priorityClassName"] = priority
        return job

    def _plugins(self):
        return []

    def _sometimes(self, odds, fields):
        return fields if self.chance.random() < odds else {}

    def _node(self, name):
        pick = self.chance
        taint = {"key": "team", "value": "a", "effect": "NoSchedule"}
        return objects.node(
            name,
            cpu=pick.choice([4, 4, 6, 8]),
            gpus=pick.choice([None, 2, 4]),
            labels={"zone": pick.choice(ZONES)},
            **self._sometimes(0.15, {"taints": [taint]}),
        )

    def _add_queues(self, parent, deserved, guarantee, ceiling):
        """The children of one queue, which divide what it deserves and what it is guaranteed."""
        pick = self.chance
        weights = [pick.randint(1, 3) for _ in range(2 if parent else pick.randint(2, 3))]
        for index, weight in enumerate(weights):
            name = f"{parent or 'q'}{index}"
            share = {key: amount * weight // sum(weights) for key, amount in deserved.items()}
            least = min(guarantee * weight // sum(weights), share["cpu"]) * (pick.random() < 0.4)
            named = pick.choice([share, share, share, {"cpu": share["cpu"]}, {}])
            most = min(share["cpu"] + pick.randint(0, 6), ceiling)
            self.queues.append(
                objects.queue(
                    name,
                    weight=weight,
                    **({"parent": parent} if parent else {}),
                    **({"deserved": quantities(**named)} if named else {}),
                    **({"guarantee": {"resource": quantities(cpu=least)}} if least else {}),
                    **self._sometimes(0.3, {"capability": quantities(cpu=most)}),
                    **self._sometimes(0.1, {"reclaimable": False}),
                    **self._sometimes(0.15, {"priority": 1}),
                    **self._sometimes(0.2, {"dequeueStrategy": "fifo"}),
                )
            )
            if len(name) < 4 and pick.random() < (0.5 if self.sharing == "tree" else 0.1):
                self._add_queues(
                    name, share, least, most if "capability" in self.queues[-1]["spec"] else ceiling
                )
            else:
                self.leaves.append(name)

    def _pod_spec(self):
        pick = self.chance
        apart = required("podAntiAffinity", term(pick.choice([names.HOSTNAME, "zone"]), app="shy"))
        return {
            "cpu": pick.choice([1, 1, 2, 2, 3, 4]),
            "gpus": pick.choice([None, None, None, 1, 2]),
            "terminationGracePeriodSeconds": pick.choice([0, 5, LONGEST_GRACE]),
            **self._sometimes(0.15, {"nodeSelector": {"zone": pick.choice(ZONES)}}),
            **self._sometimes(0.4, {"tolerations": ANYWHERE}),
            **self._sometimes(0.12, {"container": host_port(80)}),
            **self._sometimes(0.1, {"affinity": apart}),
            **self._sometimes(0.2, {"labels": {"app": "shy"}}),
        }

    def _estimate(self, run_for):
        """Right, generous, too short or missing."""
        factor = self.chance.choice([1, 2, 0.25, None])
        return {names.RUNNING_ESTIMATE: f"{int((run_for or 200) * factor)}s"} if factor else {}

    def _job(self, name, queue, run_for):
        pick = self.chance
        sizes = {"w": pick.choice([1, 1, 2, 3, 4])} | self._sometimes(0.25, {"ps": 1})
        minimums = {role: pick.choice([n, pick.randint(1, n)]) for role, n in sizes.items()}
        tasks = [
            objects.task(role, n, minimums[role], _seconds(run_for), **pick.choice(self._specs))
            for role, n in sizes.items()
        ]
        if pick.random() < 0.1:
            pick.choice(tasks)["template"]["metadata"]["annotations"][names.PREEMPTABLE] = "false"
        job = objects.job(
            name,
            *tasks,
            queue=queue,
            minAvailable=sum(minimums.values()),
            priorityClassName=pick.choice(list(PRIORITIES)),
        )
        job["metadata"]["annotations"] = self._estimate(run_for)
        return job

    def _lone_pod(self, name, queue, run_for):
        pick = self.chance
        notes = _notes(queue, run_for) | self._estimate(run_for)
        priority = pick.choice(list(PRIORITIES))
        spec = pick.choice(self._specs)
        return objects.pod(name, annotations=notes, priorityClassName=priority, **spec)

    def _agent_pod(self, name, queue, run_for):
        return objects.agent_pod(name, annotations=_notes(queue, run_for))


def small_pod(name, queue, run_for=None, cpu=1, **notes):
    """It may use any node."""
    notes |= _notes(queue, run_for)
    return objects.pod(name, annotations=notes, cpu=cpu, tolerations=ANYWHERE)


def _notes(queue, run_for):
    return {names.POD_QUEUE_NAME: queue} | ({names.RUN_FOR: _seconds(run_for)} if run_for else {})


def _seconds(count):
    return count and f"{count}s"
