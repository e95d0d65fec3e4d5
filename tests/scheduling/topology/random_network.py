"""Seeded work with limits and sub-groups, on a network that keeps changing."""

import random
from collections import Counter, defaultdict

from lahar.api import names
from lahar.api.changes import Create, Replace, SetStatus
from lahar.api.objects import key_of, labels_of, version_of
from lahar.api.pods import ENDED_PHASES, group_key_of, is_terminating, node_of, phase_of
from lahar.promises import PromiseChecker
from tests.scheduling.random_run import RandomRun, RefereedWorld
from tests.scheduling.random_work import PRIORITIES, RandomWork
from tests.scheduling.topology.network import SOFT, hard
from tests.support import objects
from tests.support.devices import deviceshare, vgpu, vgpu_node
from tests.support.hypernodes import hypernode, labelled, leaf, parent

RACKS = ("r00", "r01", "r10", "r11")


class NetworkWork(RandomWork):
    """A third of the seeds share cards too."""

    def __init__(self, seed):
        self._has_cards = seed // 3 % 3 == 2
        super().__init__(seed)
        self.nodes += [self._node(f"n{index}") for index in range(5, self.chance.randint(7, 12))]

    def setting(self):
        racks = [self.rack(name) for name in RACKS]
        spines = [self.spine(f"s{index}") for index in (0, 1)]
        return [*super().setting(), *racks, *spines, leaf("nv", "n0", "n5", "n6", tierName="nv")]

    def rack(self, name):
        return hypernode(name, 1, labelled(matchLabels={"rack": name}), tierName="rack")

    def spine(self, name):
        return parent(name, 2, *(each for each in RACKS if each[1] == name[1]), tierName="spine")

    def limit(self, *tiers):
        limit = self.chance.choice([None, SOFT, *map(hard, tiers)])
        return {"networkTopology": limit} if limit else {}

    def bare_group(self, run_for):
        """Its sub-groups are uneven, and nobody replaces its pods."""
        pick, name = self.chance, f"j{next(self._numbers)}"
        rule = {"name": "team", "matchLabelKeys": ["team"], "subGroupSize": pick.randint(1, 3)}
        rule |= {"minSubGroups": pick.randint(0, 2)} | self.limit(1, 1, 2)
        spec = {"subGroupPolicy": [rule], "priorityClassName": pick.choice(list(PRIORITIES))}
        spec |= self.limit(1, 2) | self._sometimes(0.2, {"minTaskMember": {"ps": 1}})
        specs, pods = pick.sample(self._specs, pick.choice([1, 1, 2])), []
        for index in range(pick.randint(2, 8)):
            own = dict(pick.choice(specs))
            labels = own.pop("labels", {}) | self._sometimes(0.9, {"team": pick.choice("abc")})
            notes = {names.TASK_SPEC: pick.choice(["w", "w", "ps"])}
            notes |= {names.RUN_FOR: f"{run_for + index}s"} if run_for else {}
            pods.append(objects.pod(f"{name}-{index}", name, "default", labels, notes, **own))
        return objects.pod_group(name, pick.randint(1, 3), pick.choice(self.leaves), **spec), pods

    def node(self, name):
        pick, node = self.chance, super()._node(name)
        if self._has_cards and pick.random() < 0.8:
            node = vgpu_node(name, *pick.choice([[100], [100, 100], [160]]), cpu=6)
        node["metadata"]["labels"] |= self._sometimes(0.9, {"rack": pick.choice(RACKS)})
        return node

    _node = node

    def _plugins(self):
        return [deviceshare()] if self._has_cards else []

    def _pod_spec(self):
        pick, spec = self.chance, super()._pod_spec()
        if self._has_cards and pick.random() < 0.7:
            return vgpu(pick.choice([30, 50, 70, 100]), cards=pick.choice([1, 1, 2]))
        return spec

    def _job(self, name, queue, run_for):
        pick, job = self.chance, super()._job(name, queue, run_for)
        for task in job["spec"]["tasks"]:
            if pick.random() < 0.6:
                count, size = pick.randint(1, 3), pick.randint(1, 3)
                least = pick.randint(1, count)
                policy = {"totalPartitions": count, "partitionSize": size, "minPartitions": least}
                task["partitionPolicy"] = policy | self.limit(1, 1, "rack", "nv", 2)
                task |= {"replicas": count * size, "minAvailable": least * size}
        job["spec"]["minAvailable"] = sum(task["minAvailable"] for task in job["spec"]["tasks"])
        job["spec"] |= self.limit(1, 2, 2, "spine", 3)
        return job


class NetworkRun(RandomRun):
    def __init__(self, seed, setup, *, evicts=True):
        self.work = NetworkWork(seed)
        self.config = self.work.config(evicts)
        self.checker = PromiseChecker()
        self.world = RefereedWorld(self, setup, random.Random(seed))
        self.referee = self.world.referee = PartReferee(self.world.cluster.objects)
        self.apply(*self.work.setting())

    def step(self, *, may_be_endless):
        pick = self.work.chance
        if pick.random() < 0.25:
            group, pods = self.work.bare_group(pick.choice([300, *[None] * may_be_endless]))
            pods.insert(pick.randrange(len(pods) + 1), group)
            for each in pods:
                self.apply(each)
        else:
            self.apply(self.work.arrival(may_be_endless=may_be_endless))
        mishaps = [self._lose_pod, self._lose_pod, self._fail_pod, self._alter_node, self._recable]
        for mishap in pick.sample(mishaps, pick.choice([0, 1, 2])):
            mishap(pick)
        self.advance(pick.choice([0, 1, 10, 60, 200]))

    def _running(self, pick):
        running = [p for p in self.pods() if phase_of(p) == "Running" and not is_terminating(p)]
        return pick.sample(running, min(len(running), 1))

    def _lose_pod(self, pick):
        for pod in self._running(pick):
            if pick.random() < 0.5 and (node := self.get("Node", node_of(pod))):
                self.write(Replace(node | {"spec": {"unschedulable": True}}, version_of(node)))
            if self.get("Pod", key_of(pod)):
                self.write(self.deletion("Pod", key_of(pod), force=pick.random() < 0.5))

    def _fail_pod(self, pick):
        for pod in self._running(pick):
            self.write(SetStatus("Pod", key_of(pod), {"phase": "Failed"}, version_of(pod)))

    def _alter_node(self, pick):
        name = f"n{pick.randrange(12)}"
        if self.get("Node", name):
            self.write(self.deletion("Node", name))
        if pick.random() < 0.8:
            self.apply(self.work.node(name))

    def _recable(self, pick):
        """Past admission, so that a tree may be faulty."""
        work, name = self.work, pick.choice([*RACKS, "s0", "s1", "s0", "s1"])
        if self.get("HyperNode", name):
            self.write(self.deletion("HyperNode", name))
        sound = work.rack(name) if name in RACKS else work.spine(name)
        other = parent(name, 2, *pick.sample([*RACKS, "s0", "s1"], 2), tierName="spine")
        self.write(*map(Create, pick.choice([[sound], [sound], [other], []])))


class PartReferee:
    """No plan starts a sub-group in part, and none evicts one in part."""

    def __init__(self, stored):
        self.faults, self.tally = [], Counter()
        self._objects = stored

    def judge(self, plan, now):
        placed, evicted = ({each.pod for each in its} for its in (plan.placements, plan.evictions))
        evicted = {key for key in evicted if not is_terminating(self._objects["Pod"][key])}
        self.tally["holds"] += bool(plan.hold and not plan.hold.is_claim)
        for (group, size, name), pods in self._parts().items() if placed or evicted else ():
            own = {key_of(pod) for pod in pods}
            ended = {key_of(pod) for pod in pods if phase_of(pod) in ENDED_PHASES}
            running = {key_of(pod) for pod in pods if node_of(pod) and not is_terminating(pod)}
            left = (running | placed & own) - evicted - ended
            if own & (placed | evicted) and left and len(left | ended) < size:
                self.faults.append(f"at {now}, {plan} leaves {name} of {group} with only {left}")
            self.tally["parts"] += bool(own & placed)
            self.tally["victims" if plan.hold else "released"] += bool(own & evicted)

    def _parts(self):
        parts = defaultdict(list)
        for pod in self._objects["Pod"].values():
            group, labels = self._objects["PodGroup"].get(group_key_of(pod), {}), labels_of(pod)
            for rule in group.get("spec", {}).get("subGroupPolicy", ()):
                selected = rule.get("labelSelector", {}).get("matchLabels", {})
                (key,) = rule["matchLabelKeys"]
                if key in labels and selected.items() <= labels.items():
                    name = f"{rule['name']}/{labels[key]}"
                    parts[key_of(group), rule["subGroupSize"], name].append(pod)
        return parts
