"""Random work on model kubelets, whose Numatopologies come late or not at all."""

import random

import pytest

from lahar.api.pods import node_of, phase_of
from lahar.api.resources import pod_request
from tests.scheduling.numa_machines import SINGLE, Machine, numa_config, pinned
from tests.support.scenario import Scenario


class Run:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.threads = rng.choice([1, 2])
        self.machines = {name: self._machine(name) for name in "ab"}
        objects = (obj for machine in self.machines.values() for obj in machine)
        self.cluster = Scenario(*objects, config=numa_config(hold={"enable": False}))
        self.on_their_way = {name: [] for name in self.machines}
        self.made = self.admitted = self.kept_out = 0

    def step(self):
        rng, cluster = self.random, self.cluster
        names = cluster.names("Pod")
        if len(names) > rng.randrange(14):
            self.delete(rng.choice(names))
        else:
            cluster.apply(*(self._pod() for _ in range(rng.choice([1, 1, 3, 8]))))
        self.admit()
        for name, reports in self.on_their_way.items():
            if rng.random() < 0.5:
                reports.append(self.machines[name].report())
            if reports and rng.random() < 0.5:
                cluster.apply(reports.pop(0))
                self.admit()

    def delete(self, name):
        for machine in self.machines.values():
            machine.kept.pop(name, None)
        self.cluster.delete("Pod", name)

    def admit(self):
        """The pods that were bound before any of them ran reach their kubelets in any order."""
        before, bound = self.admitted, {}
        for change in self.cluster.history:
            if change.kind != "Pod" or change.deleted:
                continue
            if node_of(change.object) and phase_of(change.object) == "Pending":
                bound[change.key] = change.object
            elif change.key in bound:
                for obj in self.random.sample(list(bound.values()), len(bound)):
                    self.machines[node_of(obj)].admit(obj)
                    self.admitted += 1
                bound.clear()
        self.cluster.history.clear()
        return self.admitted > before

    def come_to_rest(self):
        for reports in self.on_their_way.values():
            reports.clear()
        while True:
            self.cluster.apply(*(machine.report() for machine in self.machines.values()))
            self.cluster.advance(61)
            if not self.admit():
                return

    def check_that_nobody_waits_in_vain(self):
        for obj in (each for each in self.cluster.pods() if not node_of(each)):
            assert [each.cpus_for(obj) for each in self.machines.values()] == [None, None]
            asked = pod_request(obj["spec"])["cpu"] // 1000
            self.kept_out += any(each.idle_count() >= asked for each in self.machines.values())

    def _machine(self, name):
        rng = self.random
        policy = rng.choice([SINGLE, SINGLE, "restricted", "restricted", "best-effort"])
        cells, size = rng.choice([(2, 8), (2, 12), (4, 6)])
        return Machine(name, policy, cells, size, self.threads, rng.randrange(3), sockets=2)

    def _pod(self):
        rng = self.random
        self.made += 1
        cpus = [rng.choice([1, 2, 2, 3, 4, 5, 6, 9]) for _ in range(rng.choice([1, 1, 1, 2]))]
        # With two threads a core, an init container can strand a CPU, which only a report shows.
        kinds = ["sidecar"] if self.threads > 1 else ["init", "init", "sidecar"]
        first = [(rng.randint(1, 4), rng.choice(kinds)) for _ in range(rng.choice([0, 0, 0, 1, 2]))]
        return pinned(f"p{self.made}", *cpus, first=first)


def play(seed):
    run = Run(seed)
    for _ in range(3):
        for _ in range(12):
            run.step()
        run.come_to_rest()
        run.check_that_nobody_waits_in_vain()
        if run.random.random() < 0.4:
            run.cluster.restart_scheduler()
            assert not run.admit()
    return run


@pytest.mark.parametrize("first_seed", [0, 5, 10])
def test_no_pod_is_rejected_and_at_rest_none_waits_that_a_kubelet_would_admit(first_seed):
    runs = [play(seed) for seed in range(first_seed, first_seed + 5)]
    assert sum(run.admitted for run in runs) > 50
    assert sum(run.kept_out for run in runs) > 0
