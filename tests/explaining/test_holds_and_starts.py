from lahar.api.objects import key_of
from lahar.scheduling.status import recorded_wait
from tests.explaining.asking import explain, names_in_the_way, timed
from tests.support.objects import node, queue
from tests.support.scenario import Scenario, default_but, gang

HOUR = 3600


def two_busy_nodes(**options):
    busy = timed("short", 1, "20m", cpu=4), timed("long", 1, "30m", "50m", cpu=4)
    return Scenario(node("a", 4), node("b", 4), *busy, **options)


def message_of(cluster, name):
    return cluster.conditions(name)["Unschedulable"]["message"]


def test_a_hold_is_announced_for_the_time_at_which_it_then_comes():
    cluster = two_busy_nodes()
    cluster.advance(10)
    cluster.apply(gang("train", 2, cpu=4))
    coming = explain(cluster, "train").hold
    assert (coming.state, coming.due) == ("Due", 310)
    cluster.advance(400)
    hold = explain(cluster, "train").hold
    assert (hold.state, hold.since, hold.nodes) == ("Held", 310, 2)


def test_a_job_is_told_why_it_gets_no_hold():
    cluster = two_busy_nodes()
    cluster.apply(gang("first", 2, cpu=4), gang("second", 2, cpu=4))
    cluster.advance(400)
    why = explain(cluster, "second")
    assert why.hold.state == "Overdue" and "its queue has the 1 hold" in why.hold.message
    assert ("first", "HeldRoom") in names_in_the_way(why)

    cluster = two_busy_nodes(config=default_but(hold={"enable": False}))
    cluster.apply(gang("train", 2, cpu=4))
    assert explain(cluster, "train").hold.state == "None"


def test_the_expected_start_is_the_last_estimate_in_the_way():
    cluster = two_busy_nodes()
    cluster.apply(gang("train", 2, cpu=4))
    assert explain(cluster, "train").starts_by == 50 * 60


def test_the_expected_start_allows_for_the_run_of_an_earlier_holder():
    cluster = two_busy_nodes()
    cluster.apply(timed("first", 2, "1h", cpu=4))
    cluster.advance(400)
    cluster.apply(gang("second", 2, cpu=4))
    assert explain(cluster, "second").starts_by == 50 * 60 + HOUR
    cluster.advance(50 * 60 + HOUR - 400)
    assert cluster.placed() == {"second": 2}


def test_a_hold_that_it_could_pass_now_but_not_then_counts():
    cluster = two_busy_nodes()
    cluster.apply(timed("first", 2, "1h", cpu=4))
    cluster.advance(400)
    cluster.apply(timed("brief", 2, "30m", cpu=4))
    assert explain(cluster, "brief").starts_by == 50 * 60 + HOUR


def test_the_expected_start_waits_for_quota_too():
    team = queue("team", capability={"cpu": "4"})
    running = (timed(f"r{n}", 1, f"{n}h", queue="team") for n in (1, 2, 3, 4))
    cluster = Scenario(node("a", 32), team, *running)
    cluster.apply(gang("train", 2, "team"))
    assert explain(cluster, "train").starts_by == 2 * HOUR


def test_no_start_is_promised_behind_work_with_no_estimate():
    cluster = two_busy_nodes()
    cluster.apply(gang("untimed", 2, cpu=4))
    cluster.apply(gang("train", 2, cpu=4))
    assert explain(cluster, "train").starts_by is None
    cluster.advance(400)
    assert explain(cluster, "train").starts_by is None


def test_no_start_is_promised_once_an_estimate_is_overrun():
    cluster = Scenario(node("a", 4), timed("liar", 1, "1h", "1m", cpu=4))
    cluster.apply(gang("train", cpu=4))
    assert explain(cluster, "train").starts_by == 60
    cluster.advance(61)
    assert explain(cluster, "train").starts_by is None


def test_the_condition_tells_of_the_hold_and_the_start_and_names_no_job():
    cluster = two_busy_nodes()
    cluster.apply(gang("train", 2, cpu=4))
    cause = message_of(cluster, "train")
    cluster.advance(400)
    assert message_of(cluster, "train") == (
        f"{cause}; held for it: room, since 1970-01-01T00:05:00Z; "
        "by the estimates it starts by 1970-01-01T00:50:00Z at the latest"
    )
    read_back = recorded_wait(cluster.world.scheduler.state.gangs[key_of(cluster.group("train"))])
    assert cause.endswith(f": {read_back.message}") and not read_back.stalled


def test_the_condition_is_not_rewritten_as_pods_leave_the_held_nodes_one_by_one():
    small = (timed(f"s{n}", 1, f"{10 + n}m", "40m") for n in range(8))
    cluster = Scenario(node("a", 8), *small)
    cluster.apply(gang("train", 8))
    cluster.advance(400)
    version = cluster.group("train")["metadata"]["resourceVersion"]
    cluster.advance(600)
    assert len(cluster.placed()) == 1
    assert cluster.group("train")["metadata"]["resourceVersion"] == version


def test_the_condition_stops_telling_of_a_hold_that_has_lapsed():
    cluster = Scenario(node("a", 4), gang("endless", cpu=4))
    cluster.apply(gang("train", 2, cpu=2))
    cluster.advance(400)
    assert message_of(cluster, "train").endswith("held for it: room, since 1970-01-01T00:05:00Z")
    cluster.advance(HOUR)
    assert "held for it" not in message_of(cluster, "train")
    assert "gained nothing" in explain(cluster, "train").hold.message
