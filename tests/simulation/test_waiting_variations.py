"""Other cases of the shared scenarios on waiting: no starvation, no idle quota, safe backfill."""

import pytest

from tests.simulation.story import annotated, at, story_of, with_spec
from tests.support.objects import (
    agent_pod,
    host_port,
    job,
    manifest,
    node,
    pod,
    pod_group,
    queue,
    required,
    task,
    term,
)
from tests.support.scenario import EVICTING, Scenario, default_but, gang, plugin

TREE = plugin("capacity", enableHierarchy=True)
CONFIGS = {
    "default": default_but(),
    "evicting": default_but(plugin("sla"), actions=EVICTING),
    "tree": default_but(TREE, without=["proportion"], actions=EVICTING),
}
HIGH = manifest("PriorityClass", "high", value=9)
SLA = {"volcano.sh/sla-waiting-time": "1m"}
APART = {"labels": {"app": "x"}, "affinity": required("podAntiAffinity", term(app="x"))}


@pytest.fixture(params=CONFIGS)
def run(request):
    return lambda *objects, **options: story_of(*objects, config=CONFIGS[request.param], **options)


def small_job(name, **fields):
    return gang(name, run_for="100s", **fields)


def stream(make=small_job, count=20, every=25):
    """Work that overlaps, so that the cluster is never empty until the last has come."""
    return [at(every * index, make(f"small{index}")) for index in range(count)]


def overdue_at_110(obj):
    return at(50, annotated(obj, SLA))


@pytest.mark.parametrize(
    "big",
    [
        gang("big", 4, run_for="60s"),
        gang("big", 1, cpu=2, run_for="60s"),
        job("big", task("chief", cpu=2, run_for="60s"), task("w", 2, run_for="60s")),
        gang("big", 2, cpu="1500m", run_for="60s", **APART),
        gang("big", 2, cpu=2, run_for="60s", container=host_port(80)),
    ],
    ids=["many pods", "one large pod", "unlike tasks", "anti-affinity", "host port"],
)
def test_a_gang_of_any_shape_starts_once_the_work_that_it_found_has_ended(run, big):
    story = run(node("a", 2), node("b", 2), *stream(), overdue_at_110(big))
    assert story.start("big") <= 200
    assert story.evicted == story.waiting == {}


@pytest.mark.parametrize(
    "small",
    [
        lambda name: with_spec(small_job(name), priorityClassName="high"),
        lambda name: small_job(name, queue="other"),
        lambda name: pod(name, annotations={"lahar/run-for": "100s"}),
        lambda name: agent_pod(name, annotations={"lahar/run-for": "100s"}),
    ],
    ids=["higher priority", "another queue", "lone pods", "agent pods"],
)
def test_no_kind_of_small_work_gets_held_room(small):
    big = overdue_at_110(gang("big", 2, cpu=2, run_for="60s"))
    objects = node("a", 2), node("b", 2), HIGH, queue("other"), *stream(small), big
    story = story_of(*objects, config=CONFIGS["default"])
    assert (story.starts("big"), story.waiting) == ({200: 2}, {})


def test_a_gang_that_states_no_waiting_time_has_room_held_after_five_minutes(run):
    story = run(node("a", 4), *stream(), at(10, gang("big", 4, run_for="60s")))
    assert (story.start("small12"), story.starts("big"), story.evicted) == (300, {400: 4}, {})


def test_a_gang_that_needs_more_than_its_queues_share_gets_a_turn(run):
    big = overdue_at_110(gang("big", 4, "own", run_for="60s"))
    story = run(node("a", 2), node("b", 2), queue("own"), *stream(), big)
    assert story.start("big") <= 200
    assert story.waiting == {}


def test_two_gangs_that_each_need_everything_do_not_hold_each_other_up(run):
    bigs = (overdue_at_110(gang(name, 4, name, run_for="60s")) for name in ("x", "y"))
    story = run(node("a", 2), node("b", 2), queue("x"), queue("y"), *stream(), *bigs)
    assert max(story.start("x"), story.start("y")) < 475  # When the stream ends.
    assert story.waiting == {}


def test_a_gang_is_not_starved_of_its_queues_capability(run):
    big = overdue_at_110(gang("big", 4, "q", run_for="60s"))
    work = stream(lambda name: small_job(name, queue="q"))
    story = run(node("a", 99), queue("q", capability={"cpu": "4"}), *work, big)
    assert (story.starts("big"), story.evicted) == ({200: 4}, {})


def test_a_gang_is_not_starved_of_its_parents_capability_by_a_sibling():
    leaves = (queue(name, parent="org", reclaimable=False) for name in ("q", "sibling"))
    queues = queue("org", capability={"cpu": "4"}), *leaves
    work = stream(lambda name: small_job(name, queue="sibling"))
    big = overdue_at_110(gang("big", 4, "q", run_for="60s"))
    story = story_of(node("a", 99), *queues, *work, big, config=CONFIGS["tree"])
    assert (story.starts("big"), story.evicted) == ({200: 4}, {})


def test_a_gang_is_not_starved_by_work_that_outlasts_its_holds(run):
    day = 86400
    work = stream(lambda name: gang(name, run_for="6h"), count=40, every=day // 8)
    story = run(node("a", 2), *work, at(9, gang("big", 2, run_for="60s")), until=9 * day)
    assert story.start("big") < 2 * day


@pytest.mark.parametrize(
    "tasks",
    [
        [task(cpu=9)],
        [task(replicas=4, cpu=5)],
        [task(cpu=8, gpus=1)],
        [task(replicas=2, cpu=8, nodeSelector={"no": "where"})],
        [task(replicas=4, cpu=4, **APART)],
        [task(replicas=4, cpu=4, container=host_port(80))],
        [task(replicas=2, cpu=8, schedulingGates=[{"name": "never"}])],
        [task("w", 2, cpu=8), task("chief", memory="1Ti")],
        [task(replicas=3, cpu=7)],
    ],
    ids=["pod", "packing", "GPU", "selector", "apart", "port", "gate", "one task", "capability"],
)
def test_a_job_that_cannot_run_keeps_nothing_however_urgent_or_overdue(run, tasks):
    limited = queue("q", capability={"cpu": "20"}, dequeueStrategy="fifo")
    impossible = annotated(job("impossible", *tasks, queue="q", priorityClassName="high"), SLA)
    work = gang("early", 1, "q", cpu=4), at(5, impossible), at(600, gang("fits", 2, "q", cpu=8))
    story = run(*(node(name) for name in "abc"), HIGH, limited, *work)
    assert (story.starts("fits"), story.evicted) == ({600: 2}, {})
    assert list(story.waiting) == ["impossible"]


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_a_holder_that_can_no_longer_run_gives_its_room_back(config):
    cluster = Scenario(node("a", 2), queue("q", dequeueStrategy="fifo"), config=config)
    cluster.apply(gang("first", 1, "q"))
    cluster.apply(node("b", 2), gang("second", 4, "q"), gang("third", 1, "q"))
    assert cluster.placed() == {"first": 1}
    cluster.delete("Node", "b")
    assert cluster.placed() == {"first": 1, "third": 1}


def timed(name, estimate, run_for=None, size=1, queue="q", **fields):
    work = gang(name, size, queue, run_for=f"{run_for or estimate}s", **fields)
    return with_spec(work, runningEstimate=f"{estimate}s")


def behind_a_holder(*others):
    """Two CPUs are idle until `whole` starts at 100 s. It runs until 150 s."""
    queues = queue("q", dequeueStrategy="fifo"), queue("other", reclaimable=False)
    work = timed("first", 100, cpu=6), at(1, timed("whole", 50, cpu=8))
    return node("a", 8), *queues, *work, *others


def estimated_group(name, estimate):
    group = annotated(pod_group(name, 1, "q"), {"lahar/running-estimate": f"{estimate}s"})
    return group, pod(f"{name}-0", name, annotations={"lahar/run-for": f"{estimate}s"})


@pytest.mark.parametrize(
    ("filler", "start"),
    [
        ([timed("filler", 89)], 10),
        ([timed("filler", 91)], 150),
        ([timed("filler", 91, run_for=1)], 150),
        ([gang("filler", 1, "q", run_for="1s")], 150),
        ([timed("filler", 89, size=2)], 10),
        ([timed("filler", 89, size=3)], 150),
        ([timed("filler", 89, queue="other")], 10),
        (estimated_group("filler", 89), 10),
        (estimated_group("filler", 91), 150),
    ],
    ids=[
        *("in time", "late", "said to be late", "no estimate", "a gang", "too large a gang"),
        *("another queue's", "a PodGroup", "a late PodGroup"),
    ],
)
def test_held_room_is_lent_only_to_what_will_have_left_it(run, filler, start):
    story = run(*behind_a_holder(*(at(10, each) for each in filler)))
    assert (story.start("filler"), story.start("whole"), story.evicted) == (start, 100, {})


def test_one_filler_after_another_does_not_put_the_holder_off(run):
    story = run(*behind_a_holder(*(at(10, timed(f"filler{n}", 40, cpu=2)) for n in range(3))))
    assert [story.start(f"filler{n}") for n in range(3)] == [10, 50, 150]
    assert story.start("whole") == 100


def test_a_long_job_uses_a_node_that_the_holder_has_no_use_for(run):
    story = run(*behind_a_holder(at(5, node("b", 2)), at(10, timed("long", 999, cpu=2))))
    assert (story.start("long"), story.start("whole")) == (10, 100)


@pytest.mark.parametrize(
    ("config", "start", "evicted"), [("default", 510, {}), ("evicting", 100, {"liar": 1})]
)
def test_a_filler_that_overruns_is_evicted_where_eviction_is_on(config, start, evicted):
    liar = at(10, timed("liar", 20, run_for=500, terminationGracePeriodSeconds=0))
    story = story_of(*behind_a_holder(liar), config=CONFIGS[config])
    assert (story.start("whole"), story.evicted) == (start, evicted)
