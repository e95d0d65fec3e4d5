import pytest

from lahar.api.errors import InvalidError
from tests.support.objects import node
from tests.support.scenario import Scenario, gang, only, plugin


def config(waiting_time=None, **switches):
    arguments = {"sla-waiting-time": waiting_time} if waiting_time else {}
    return only(plugin("sla", arguments, **switches), plugin("gang"), plugin("predicates"))


def promised(name, waiting_time, key="volcano.sh/sla-waiting-time"):
    obj = gang(name)
    obj["metadata"]["annotations"] = {key: waiting_time}
    return obj


def order_of_starts(scheduler_config, *jobs):
    """They arrive a minute apart, and room then comes for one at a time."""
    cluster, order = Scenario(config=scheduler_config), []
    for each in jobs:
        cluster.apply(each)
        cluster.advance(60)
    for index in range(len(jobs)):
        cluster.apply(node(f"n{index}", cpu=1))
        order += cluster.placed().keys() - set(order)
    return order


def test_the_earliest_deadline_goes_first_and_a_gang_without_one_last():
    jobs = (
        gang("none"),
        promised("due-at-61m", "1h"),
        promised("due-at-32m", "30m", key="sla-waiting-time"),
        promised("due-at-32m30s", "29m30s"),
    )
    assert order_of_starts(config(), *jobs) == ["due-at-32m", "due-at-32m30s", "due-at-61m", "none"]


def test_the_argument_stands_in_for_a_gang_that_states_no_time():
    jobs = promised("lax", "1h"), gang("plain"), promised("urgent", "10m")
    assert order_of_starts(config("30m"), *jobs) == ["urgent", "plain", "lax"]


def test_its_order_can_be_switched_off():
    jobs = gang("first"), promised("urgent", "10m")
    assert order_of_starts(config(enableJobOrder=False), *jobs) == ["first", "urgent"]


@pytest.mark.parametrize(("given", "seconds"), [("1h30m", 5400), (None, None), ("0s", None)])
def test_its_patience_is_the_argument(given, seconds):
    assert config(given).plugins[0].build().patience == seconds


def test_a_waiting_time_that_is_no_duration_spoils_the_config():
    with pytest.raises(InvalidError, match="sla-waiting-time: must be a duration"):
        config("soon")
