import itertools
import random

import pytest

from lahar.api.changes import Create
from lahar.scheduling.plugins.share_tree import ShareNode, Supply
from tests.support.objects import manifest, node, queue
from tests.support.scenario import ALL_ACTIONS, EVICTING, Scenario, elastic, gang, only, plugin

CPU, MEMORY, BOTH = {"cpu": 1}, {"cpu": None, "memory": "1G"}, {"cpu": 1, "memory": "1G"}


def config(actions=ALL_ACTIONS, hold=None):
    drf = plugin("drf", enableHierarchy=True)
    return only(drf, plugin("gang"), plugin("predicates"), actions=actions, hold=hold)


def at(path, weights):
    annotations = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return manifest("Queue", path.rpartition("/")[2], annotations=annotations, spec={})


def machine(size, name="n"):
    return node(name, cpu=size, memory=f"{size}G", pods=1000)


def singles(name, count, **request):
    return [gang(f"{name}-{index}", queue=name, **request) for index in range(count)]


def running(cluster):
    """Pods by queue, for jobs that are named after theirs."""
    counts = {}
    for work, pods in cluster.placed().items():
        name = work.partition("-")[0]
        counts[name] = counts.get(name, 0) + pods
    return counts


def shared_out(size, queues, as_one_job=True, **requests):
    cluster = Scenario(*queues, config=config())
    for name, request in requests.items():
        jobs = [elastic(name, size, name, **request)]
        cluster.apply(*(jobs if as_one_job else singles(name, size, **request)))
    cluster.apply(machine(size))
    return running(cluster)


@pytest.mark.parametrize("as_one_job", [True, False])
def test_volcanos_example_of_rescaling(as_one_job):
    queues = at("root/sci", "100/50"), *(at(f"root/eng/{x}", "100/50/50") for x in ("dev", "prod"))
    shares = shared_out(10, queues, as_one_job, sci=BOTH, dev=CPU, prod=MEMORY)
    assert shares == {"sci": 5, "dev": 5, "prod": 5}


@pytest.mark.parametrize("as_one_job", [True, False])
def test_volcanos_example_of_blocking_nodes(as_one_job):
    queues = [at(f"root/{name}", "100/25") for name in ("n1", "n2", "n4")]
    queues += [at(f"root/n3/{name}", "100/25/50") for name in ("n31", "n32")]
    shares = shared_out(30, queues, as_one_job, n1=CPU, n2=CPU, n31=CPU, n32=MEMORY, n4=MEMORY)
    assert shares == {"n1": 10, "n2": 10, "n31": 10, "n32": 15, "n4": 15}


@pytest.mark.parametrize("cpus_taken", [10, 9])
def test_a_sibling_that_is_full_of_one_resource_costs_a_queue_none_of_another(cpus_taken):
    queues = at("n1", "1"), at("n2/n21", "1/1"), at("n2/n22", "1/1")
    cluster = Scenario(*queues, node("cpus", cpu=10, memory=0), config=config())
    cluster.apply(*singles("n21", cpus_taken), gang("n21-more", 2, "n21"))
    cluster.apply(elastic("n1", 10, "n1", **MEMORY), elastic("n22", 10, "n22", **MEMORY))

    cluster.apply(node("memory", cpu=0, memory="10G"))

    assert running(cluster) == {"n21": cpus_taken, "n1": 5, "n22": 5}


def test_a_queue_that_is_stuck_does_not_hide_what_its_sibling_uses():
    stuck = at("eng/stuck", "1/1") | {"spec": {"capability": {"cpu": "1"}}}
    queues = at("sci", "1"), at("eng/dev", "1/1"), stuck
    assert shared_out(20, queues, sci=CPU, dev=CPU, stuck=CPU) == {"sci": 10, "dev": 9, "stuck": 1}


def test_weights_count_at_each_level():
    queues = at("sci", "1"), at("eng/prod", "2/3"), at("eng/dev", "2/1")
    assert shared_out(24, queues, sci=CPU, prod=CPU, dev=CPU) == {"sci": 8, "prod": 12, "dev": 4}


def test_a_queue_with_no_usable_path_stands_under_root_with_its_own_weight():
    cluster = Scenario(at("eng/dev", "1/1"), queue("plain", weight=2), config=config())
    cluster.write(Create(at("a/broken", "1/heavy")))
    cluster.apply(*(elastic(name, 12, name) for name in ("dev", "plain", "broken")))
    cluster.apply(machine(12))
    assert running(cluster) == {"dev": 3, "plain": 6, "broken": 3}


def test_a_branch_counts_the_last_gang_of_each_of_its_queues():
    teams = [f"t{index}" for index in range(8)]
    queues = [at("alone", "1"), *(at(f"many/{name}", "1/1") for name in teams)]
    cluster = Scenario(*queues, elastic("alone", 8, "alone"), config=config())
    cluster.apply(*(gang(name, 1, name) for name in teams))
    cluster.apply(machine(8))
    assert running(cluster)["alone"] == 4


def test_a_new_weight_counts_from_the_next_pod():
    cluster = Scenario(at("a", "1"), at("b", "1"), config=config())
    cluster.apply(elastic("a", 12, "a"), elastic("b", 12, "b"))
    cluster.apply(machine(4))
    cluster.apply(at("a", "3"), machine(8, "m"))
    assert running(cluster) == {"a": 9, "b": 3}


def test_a_branch_goes_last_only_if_all_that_it_waits_for_is_exhausted():
    supply, branch = Supply({"cpu": 10, "gpu": 10}, {"gpu"}), ShareNode(1).child(1)
    one, other, full = branch.child(1), branch.child(1), branch.parent.child(1)
    full.restate({"cpu": 9}, {"cpu": 1}, supply)

    one.restate({}, {"gpu": 1, "pods": 1}, supply)
    assert full.key() < branch.key()
    other.restate({}, {"gpu": 1, "cpu": 1, "pods": 2}, supply)
    assert branch.key() < full.key()


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_that_has_followed_many_changes_is_as_one_made_afresh(seed):
    def planted():
        branch = ShareNode(1).child(2)
        inner = branch.child(3)
        return branch, [parent.child(weight) for parent in (branch, inner) for weight in (1, 2.5)]

    chance, supply = random.Random(seed), Supply({"cpu": 997, "gpu": 64}, set())
    (branch, leaves), last = planted(), {}
    for _ in range(300):
        taken = {name: chance.randrange(1, 9) for name in supply.total if chance.random() < 0.6}
        index, demand = chance.randrange(4), chance.choice([{}, {"cpu": 1}])
        last[index] = taken, demand
        leaves[index].restate(taken, demand, supply)

        fresh, fresh_leaves = planted()
        for index, amounts in last.items():
            fresh_leaves[index].restate(*amounts, supply)
        assert branch.stand == fresh.stand


def test_a_gang_costs_no_pass_over_the_queues(monkeypatch):
    teams, restated, restate = [f"t{n}" for n in range(200)], itertools.count(), ShareNode.restate
    cluster = Scenario(*(at(f"org/{name}", "1/1") for name in teams), config=config())
    cluster.apply(*(gang(name, 1, name) for name in teams))
    monkeypatch.setattr(ShareNode, "restate", lambda *given: (next(restated), restate(*given)))

    cluster.apply(machine(400))

    assert len(running(cluster)) == len(teams) <= next(restated) <= 5 * len(teams)


def evictions(cluster):
    return {
        change.object["metadata"]["uid"]
        for change in cluster.history
        if change.kind == "Pod" and change.deleted
    }


def test_a_late_branch_reclaims_its_share_and_no_more():
    queues = at("sci", "1"), at("eng/prod", "2/3"), at("eng/dev", "2/1")
    no_holds = config(EVICTING, hold={"enable": False})
    cluster = Scenario(*queues, machine(12), *singles("sci", 12), config=no_holds)

    cluster.apply(*singles("dev", 12))
    cluster.advance(600)
    assert running(cluster) == {"sci": 4, "dev": 8}
    cluster.apply(*singles("prod", 12))
    cluster.advance(600)

    assert running(cluster) == {"sci": 4, "dev": 2, "prod": 6}
    assert len(evictions(cluster)) == 8 + 6


@pytest.mark.parametrize("sizes", [(4, 4), (3, 2), (2, 3)])
def test_gangs_that_cannot_run_side_by_side_do_not_take_turns_evicting(sizes):
    first, second = gang("a", sizes[0], "a"), gang("b", sizes[1], "b")
    cluster = Scenario(at("a", "1"), at("b", "1"), machine(4), first, config=config(EVICTING))
    cluster.apply(second)
    cluster.advance(3600)
    assert (running(cluster), evictions(cluster)) == ({"a": sizes[0]}, set())


def test_queues_with_equal_shares_do_not_fight_over_a_resource_that_dominates_neither():
    cluster = Scenario(at("a", "1"), at("b", "1"), config=config(EVICTING))
    cluster.apply(machine(10), node("gpus", cpu=0, memory=0, gpus=2))
    cluster.apply(
        node("unusable", cpu=0, memory=0, gpus=8, taints=[{"key": "k", "effect": "NoSchedule"}])
    )
    cluster.apply(*singles("a", 5), *singles("b", 5))
    for name in "ab":
        cluster.apply(gang(f"{name}-gpus", 1, name, cpu=None, gpus=2))
    cluster.advance(3600)
    assert (running(cluster), evictions(cluster)) == ({"a": 6, "b": 5}, set())


@pytest.mark.parametrize("seed", [8, 10, 28, 36])
def test_evictions_stop_when_arrivals_do_though_holds_lapse_and_return(seed):
    chance = random.Random(seed)
    paths = ("a", "x/b", "x/c", "y/d", "y/z/e", "y/z/f")
    weights = {level: str(chance.randint(1, 4)) for level in "abcdefxyz"}
    queues = [at(path, "/".join(map(weights.get, path.split("/")))) for path in paths]
    cluster = Scenario(*queues, machine(12), machine(12, "m"), config=config(EVICTING))
    for index in range(20):
        name, build = chance.choice("abcdef"), chance.choice([gang, elastic])
        request = {"cpu": chance.randint(1, 3), "memory": f"{chance.randint(1, 3)}G"}
        cluster.apply(build(f"{name}-{index}", chance.randint(1, 3), name, **request))
        cluster.advance(10)
    cluster.advance(1800)
    settled = evictions(cluster)

    cluster.advance(7200)

    assert evictions(cluster) == settled
