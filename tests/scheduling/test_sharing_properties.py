"""Promises 3 and 4 over random clusters, queue trees and arrivals.

Each step of each run is also judged by the promise checker, and each plan by the referee.
"""

from collections import Counter

from lahar.api import names
from lahar.api.resources import CPU, node_allocatable
from tests.scheduling.oracle import Oracle, asked_by
from tests.scheduling.random_run import BATCH_SHARD, SETUPS, RandomRun, seeds
from tests.scheduling.random_work import ANYWHERE, HORIZON, LONGEST_GRACE, small_pod
from tests.support.objects import pod, pod_group

HOUR = 3600
# For pauses after refusals, and for a held node to change its shard.
SLACK = 10
# A claimant may also have to wait for the victims of a later claim on its node.
LONGEST_CLAIM = 2 * LONGEST_GRACE + SLACK


def tally_of(check, usual):
    """The seeds take the setups in turn. Returns what happened in all of the runs."""
    tally = Counter()
    for seed in seeds(usual):
        setup = SETUPS[seed % len(SETUPS)]
        try:
            run = check(seed, setup)
            assert run.referee.faults == []
        except Exception as error:
            error.add_note(f"with PROPERTY_SEEDS={seed}:{seed + 1}, in the setup {setup.name}")
            raise
        tally += run.referee.tally
    return tally


def is_feasible(run, oracle, pods):
    return oracle.could_start(pods, [], nodes=run.referee.usable_nodes(pods[0].scheduler))


def has_idle_cpu(oracle, nodes):
    used = asked_by(each for each in oracle.placed if each.node in nodes)
    return used[CPU] < sum(node_allocatable(oracle.nodes[name])[CPU] for name in nodes)


def assert_each_claimant_started(run):
    assert run.checker.wasted_evictions() == []
    assert run.referee.longest_claim <= LONGEST_CLAIM


def assert_nothing_is_left(run):
    for kind in ("Job", "Pod"):
        for name in run.names(kind):
            run.write(run.deletion(kind, name))
    run.advance(LONGEST_GRACE + SLACK)
    assert run.names("Hold") == run.names("Pod") == []
    for scheduler in run.schedulers():
        state = scheduler.state
        assert not any([state.pods, state.gangs, state.arriving, state.leaving, state.doomed])
        assert not any([state.holds, state.holds.on_row, len(state.tenants())])
        assert not state.nodes.total_used
        assert not any(state.nodes.used(resource).any() for resource in state.nodes.total)
        for queue in state.queues.values():
            sums = [queue.allocated, queue.below, queue.held, queue.own_held, queue.demand]
            assert not any([*sums, queue.backlog, queue.gangs]), queue.name
    for _ in range(10):  # Timers may be left, but none may set another.
        run.advance(max((run.world.scheduler.next_due() or 0) - run.world.now, 0))
    assert run.world.scheduler.next_due() is None


def finite_jobs(seed, setup):
    run = RandomRun(seed, setup, evicts=seed % 4 > 0)
    run.let_arrive(14, may_be_endless=False)
    run.advance(5 * HOUR)

    oracle = Oracle(run.world.cluster.objects)
    assert oracle.placed == []
    for waiting in {each.gang for each in oracle.waiting}:
        for pods in oracle.minimums_of(waiting):
            assert not is_feasible(run, oracle, pods), waiting
    assert run.names("Hold") == []
    for name in run.names("Job"):
        assert run.pods(name) or "capability" in run.conditions(name)["Unschedulable"]["message"]
    assert_each_claimant_started(run)
    assert_nothing_is_left(run)
    return run


def endless_jobs(seed, setup):
    run = RandomRun(seed, setup)
    run.let_arrive(14, may_be_endless=True)
    run.advance(HOUR)
    # A hold that lapses late may still let one more gang in. A cycle would go on.
    for _ in range(4):
        evictions = run.checker.evictions
        run.advance(HOUR)
        if run.checker.evictions == evictions:
            break
    else:
        raise AssertionError("the evictions go on")
    assert run.checker.partial_gangs() == []
    assert_each_claimant_started(run)
    assert_nothing_is_left(run)
    return run


def claims_on_a_full_cluster(seed, setup):
    run = RandomRun(seed, setup)
    pick, work = run.work.chance, run.work
    queues = pick.sample(work.leaves, pick.choice([1, 1, 2]))
    for _ in range(2 * len(work.nodes)):
        run.apply(work.endless_job(pick.choice(queues), pick.choice(["low", "low", "middle"])))
    for _ in range(4):
        run.apply(work.endless_job(pick.choice(queues + work.leaves), "high"))
        run.advance(pick.choice([1, 10]))
    run.advance(LONGEST_CLAIM)
    assert run.referee.longest_claim <= LONGEST_CLAIM
    return run


def claims_on_guaranteed_work(seed, setup):
    run = RandomRun(seed, setup)
    work, queues = run.work, Oracle(run.world.cluster.objects).queues
    *others, owner = sorted(work.leaves, key=lambda name: queues[name].guarantee.get(CPU, 0))
    for _ in work.nodes:
        run.apply(work.endless_job(owner, "low"))
    for _ in range(6):
        run.apply(work.endless_job(work.chance.choice(others), "low"))
    run.advance(LONGEST_CLAIM)
    return run


def guarantees_taken_up(seed, setup):
    run = RandomRun(seed, setup, evicts=seed % 4 > 0)
    run.let_arrive(12, may_be_endless=True)
    oracle = Oracle(run.world.cluster.objects)
    guarantees = {name: oracle.queues[name].guarantee.get(CPU, 0) for name in run.work.leaves}
    run.apply(
        *(
            small_pod(f"{queue}-{index}", queue)
            for queue, amount in guarantees.items()
            for index in range(amount // 1000)
        )
    )
    run.advance(LONGEST_CLAIM)
    oracle = Oracle(run.world.cluster.objects)
    # A guarantee is kept free in the cluster as a whole, and so perhaps in the other hard shard.
    if setup.shards == "hard" and not has_idle_cpu(oracle, run.referee.usable_nodes(BATCH_SHARD)):
        return run
    for queue, amount in guarantees.items():
        held = sum(hold.quota.get(CPU, 0) for hold in oracle.holds.values() if hold.queue == queue)
        assert oracle.used_in(queue, oracle.placed)[CPU] + held >= amount, queue
        run.referee.tally["guarantees"] += amount > 0
    return run


def gang_in_a_stream(seed, setup):
    """Small pods keep the cluster full, and never end all at once. Some outlast the horizon."""
    run = RandomRun(seed, setup, evicts=(evicts := seed % 4 == 0))
    pick, started, stream = run.work.chance, run.referee.started_at, []
    longest = pick.choice([HORIZON // 2, 3 * HORIZON])
    # A gang that would be reclaimed as soon as it started may wait for ever, and rightly.
    queues = pick.sample(run.work.leaves, 1 if evicts else 2)

    def keep_streaming():
        for queue in queues:
            while sum(each == queue and name not in started for name, each in stream) < 3:
                name, run_for = f"s{len(stream)}", pick.randint(longest // 2, longest)
                notes = pick.choice([{}, {names.RUNNING_ESTIMATE: f"{run_for}s"}])
                stream.append((name, queue))
                run.apply(small_pod(name, queue, run_for, cpu=2, **notes))
        run.advance(longest / 6)

    for _ in range(4):
        keep_streaming()
    size, queue = len(run.work.nodes) - 1, queues[0] if evicts else pick.choice(run.work.leaves)
    members = (pod(f"large-{n}", "large", cpu=4, tolerations=ANYWHERE) for n in range(size))
    run.apply(pod_group("large", size, queue), *members)
    oracle, since = Oracle(run.world.cluster.objects), run.world.now
    pods = [each for each in oracle.waiting if each.gang == "default/large"]
    # A guarantee's pods pass holds, and the room that is kept for them may be in the other shard.
    may_be_passed = setup.shards == "hard" and any(map(oracle.is_under_guarantee, queues))
    if pods and is_feasible(run, oracle, pods) and not may_be_passed:
        while "large-0" not in started:
            assert run.world.now < since + 8 * longest
            keep_streaming()
        run.referee.tally["gangs"] += 1
    return run


def test_every_feasible_job_starts_when_jobs_are_finite():
    tally = tally_of(finite_jobs, 15)
    assert tally.keys() >= {"preempted", "reclaimed", "holds", "backfills", "refusals", "restarts"}


def test_claimants_start_and_evictions_stop_when_arrivals_stop():
    tally = tally_of(endless_jobs, 15)
    assert tally.keys() >= {"preempted", "reclaimed", "holds", "refusals", "restarts"}


def test_no_victim_could_be_spared_and_spare_pods_go_first():
    tally = tally_of(claims_on_a_full_cluster, 40)
    assert tally.keys() >= {"preempted", "reclaimed", "spares", "wholes"}


def test_no_queue_is_reclaimed_below_its_guarantee():
    assert tally_of(claims_on_guaranteed_work, 30).keys() >= {"reclaimed", "wholes"}


def test_a_queue_can_always_take_up_its_guarantee():
    assert tally_of(guarantees_taken_up, 20).keys() >= {"guarantees", "holds", "reclaimed"}


def test_an_endless_stream_of_small_pods_keeps_no_gang_out():
    assert tally_of(gang_in_a_stream, 10).keys() >= {"gangs", "holds", "backfills"}
