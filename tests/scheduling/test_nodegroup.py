"""nodegroup. Ties go to the first node, so a scenario that is about scores wants a later one."""

import json

import pytest

from lahar.api.affinity import PREFERRED, REQUIRED
from lahar.api.errors import InvalidError
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from tests.support.objects import agent_pod, node, pod, pod_group, queue
from tests.support.scenario import EVICTING, Scenario, default_but, elastic, gang, plugin


def grouped(*names, **fields):
    return [node(name, labels={"volcano.sh/nodegroup-name": name}, **fields) for name in names]


def affinity(required="", preferred="", forbidden="", avoided=""):
    """Each letter is a group."""
    return {
        "nodeGroupAffinity": {REQUIRED: list(required), PREFERRED: list(preferred)},
        "nodeGroupAntiAffinity": {REQUIRED: list(forbidden), PREFERRED: list(avoided)},
    }


def config(arguments=None, **switches):
    return default_but(plugin("nodegroup", arguments, **switches))


@pytest.mark.parametrize(
    ("rules", "order"),
    [
        (affinity(required="bc"), "bc"),
        (affinity(required="ab", preferred="b"), "ba"),
        (affinity(required="c", preferred="b", avoided="a"), "cba"),
        # The two examples of Volcano's user guide.
        (affinity(required="cd", preferred="d", forbidden="ab", avoided="a"), "dca"),
        (affinity(required="ab", preferred="a", forbidden="a", avoided="b"), "b"),
    ],
)
def test_a_queue_fills_its_groups_in_order_and_uses_no_other_node(rules, order):
    nodes = [node("plain", cpu=1), *grouped(*"abcd", cpu=1)]
    cluster = Scenario(*nodes, queue("team", affinity=rules), config=config())
    for number in range(5):
        cluster.apply(gang(f"j{number}", queue="team"))
    assert [each for number in range(5) for each in cluster.nodes_of(f"j{number}")] == list(order)


def test_like_pods_of_two_queues_go_each_to_their_own_group():
    cluster = Scenario(
        *grouped("a", "b"),
        queue("x", affinity=affinity("a")),
        queue("y", affinity=affinity("b")),
        pod("early", "late"),
        config=config(),
    )
    cluster.apply(pod_group("late", 1, queue="y"), gang("j", 2, queue="x"))
    assert (cluster.nodes_of("j"), cluster.nodes_of("late")) == (["a", "a"], ["b"])


def test_the_wait_names_the_rules_of_the_queue():
    team = queue("team", affinity=affinity(required="az", forbidden="a"))
    cluster = Scenario(node("plain"), *grouped("a", "b"), team, config=config())
    cluster.apply(gang("j", queue="team"))
    assert cluster.why("j").message.endswith(
        "(1 node: in a group that the nodeGroupAntiAffinity of the queue team forbids: a; "
        "2 nodes: outside the groups that the nodeGroupAffinity of the queue team allows: z)"
    )


def test_a_queue_with_no_affinity_gets_no_node_when_strict():
    cluster = Scenario(node("plain"), *grouped("a"), gang("j"), config=config())
    assert "2 nodes: the queue default has no nodeGroupAffinity" in cluster.why("j").message


def test_a_queue_with_no_affinity_gets_only_the_ungrouped_nodes_when_not_strict():
    nodes = *grouped("a"), node("plain", cpu=2)
    cluster = Scenario(*nodes, elastic("j", 3), config=config({"strict": False}))
    assert cluster.nodes_of("j") == ["plain", "plain"]


def test_a_waiting_gang_starts_when_its_queue_is_given_another_group():
    cluster = Scenario(
        *grouped("a", "b"),
        queue("team", affinity=affinity("a")),
        gang("first", queue="team", cpu=8),
        gang("second", queue="team", cpu=8),
        config=config(),
    )
    assert cluster.placed() == {"first": 1}
    cluster.apply(queue("team", affinity=affinity("b")))
    assert (cluster.nodes_of("first"), cluster.nodes_of("second")) == (["a"], ["b"])


def test_a_queue_reclaims_only_in_its_own_groups():
    cluster = Scenario(
        *grouped("a", "b"),
        queue("wide", affinity=affinity("ab")),
        queue("narrow", affinity=affinity("b")),
        elastic("borrower", 4, queue="wide", cpu=4),
        config=default_but(plugin("nodegroup"), actions=EVICTING),
    )
    cluster.apply(gang("owner", queue="narrow", cpu=8))
    cluster.advance(60)
    assert (cluster.nodes_of("borrower"), cluster.nodes_of("owner")) == (["a", "a"], ["b"])


def family(**switches):
    return Scenario(
        *grouped("a", "b", "c"),
        queue("root", affinity=affinity("c")),
        queue("org", affinity=affinity("b")),
        queue("dept", parent="org"),
        queue("heir", parent="dept"),
        queue("own", parent="org", affinity=affinity("a")),
        *(gang(name, queue=name) for name in ("heir", "own", "default")),
        config=config(**switches),
    )


def test_a_queue_inherits_from_its_nearest_ancestor_with_an_affinity():
    cluster = family(enableHierarchy=True)
    assert [cluster.nodes_of(name) for name in ("own", "heir", "default")] == [["a"], ["b"], ["c"]]


def test_nothing_is_inherited_without_the_switch():
    assert family().placed() == {"own": 1}


def test_an_edit_of_an_ancestor_wakes_the_gangs_below_it():
    cluster = family(enableHierarchy=True)
    cluster.apply(gang("big", 2, queue="heir", cpu=7))
    assert "of the queue org (which heir inherits from) allows: b" in cluster.why("big").message
    cluster.apply(queue("org", affinity=affinity("bc")))
    assert cluster.nodes_of("big") == ["b", "c"]


def test_the_agent_scheduler_keeps_to_the_groups_and_follows_an_edit():
    cluster = Scenario(*grouped("a", "b"), queue("team", affinity=affinity("z")))
    document = {"actions": "allocate", "tiers": [{"plugins": [plugin("nodegroup")]}]}
    cluster.world.agents = AgentScheduler(load_agent_config(json.dumps(document).encode()))
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(agent_pod("p", annotations={"scheduling.volcano.sh/queue-name": "team"}))
    assert "of the queue team allows: z" in cluster.why("p").message
    cluster.apply(queue("team", affinity=affinity("b")))
    assert cluster.nodes_of("p") == ["b"]


def test_a_bad_argument_is_refused():
    with pytest.raises(InvalidError, match="strict: must be true or false, not 'maybe'"):
        config({"strict": "maybe"})
