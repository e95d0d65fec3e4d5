"""The source `label`, and the order of the writes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.api.admission import is_name
from lahar.api.changes import Delete
from tests.discovery.world import World, by_labels, discovered
from tests.support.hypernodes import hypernode, leaf, matching, parent
from tests.support.objects import node

ROWS = by_labels(Hall_A=["row", "rack"])


def placed(**places):
    """A place is a rack, and then a row and a zone if it has them."""
    keys = ("rack", "row", "zone")
    return [node(name, labels=dict(zip(keys, at, strict=False))) for name, at in places.items()]


def test_each_label_is_a_tier_and_a_node_climbs_to_its_first_missing_one():
    world = World(*placed(a="1x", b="1x", c="2x", d="3"), node("e", labels={"row": "x"}))
    assert world.configure(ROWS).shape == "((a b) (c)) (d)"
    assert world.tiers() == {1: "rack", 2: "row"}
    (row,) = (each for each in world.hypernodes.values() if each["spec"]["tier"] == 2)
    assert row["metadata"]["name"].startswith("hypernode-hall-a-tier2-x-")
    assert row["metadata"]["labels"] == {"volcano.sh/network-topology-source": "label", "row": "x"}


def test_names_are_valid_distinct_and_the_same_on_another_day():
    values = ["", "A_b", "a.b", "a-b", "x" * 62 + "1", "x" * 62 + "2"]
    nodes = [node(f"n{n}", labels={"rack": value}) for n, value in enumerate(values)]
    config = by_labels(**{"Ünï..code-" * 2: ["rack"]})
    names = set(World(*nodes).configure(config).hypernodes)
    assert len(names) == len(values) and all(is_name(n) and len(n) <= 63 for n in names)
    assert set(World(*nodes[::-1]).configure(config).hypernodes) == names


def test_nothing_is_written_when_nothing_has_changed():
    world = World(*placed(a="1x", b="2x")).configure(ROWS)
    world.writes.clear()
    world.apply(node("a", labels={"rack": "1", "row": "x", "colour": "red"}), node("c")).settle()
    world.restart()
    assert world.configure(ROWS).writes == []


def test_what_volcano_discovered_is_adopted():
    rack, row = "hypernode-hall-a-tier1-x7k2p", "hypernode-hall-a-tier2-b9qzt"
    world = World(
        *placed(a="1x", b="1x"),
        discovered(leaf(rack, "b", "a", tierName="rack"), "label", {"rack": "1", "mine": "too"}),
        discovered(parent(row, 2, rack, tierName="row"), "label", {"row": "x"}),
    )
    assert world.configure(ROWS).writes == []
    world.apply(*placed(c="1x", d="2x")).settle()
    assert world.shape == "((a b c) (d))" and {rack, row} < world.hypernodes.keys()
    assert world.hypernodes[rack]["metadata"]["labels"]["mine"] == "too"


def test_a_rack_moves_to_another_row_and_an_empty_one_goes():
    world = World(*placed(a="1x", b="2x", c="3y", d="4y")).configure(ROWS)
    world.apply(*placed(b="2y")).delete("Node", "d").settle()
    assert world.shape == "((a)) ((b) (c))"
    assert sum(isinstance(write, Delete) for write in world.writes) == 1


def test_two_rows_swap_their_only_racks():
    world = World(*placed(a="1x", b="2y")).configure(ROWS)
    world.apply(*placed(a="1y", b="2x", c="2x")).settle()
    assert (
        world.hypernodes.keys() == World(*placed(a="1y", b="2x")).configure(ROWS).hypernodes.keys()
    )
    assert world.shape == "((a)) ((b c))"


def test_a_rack_in_two_rows_is_split_and_not_given_two_parents():
    world = World(*placed(a="1x", b="1y", c="1y")).configure(ROWS)
    assert world.shape == "((a)) ((b c))" and "rack=1" in world.warnings["ConflictingTopology"]


def test_when_no_node_has_the_labels_nothing_is_deleted():
    world = World(*placed(a="1x")).configure(ROWS).configure(by_labels(t=["rakc"]))
    assert world.shape == "((a))" and len(world.events("NothingDiscovered")) == 1


def test_its_own_are_put_right_and_those_of_others_are_left_alone():
    world = World(*placed(a="1x"), leaf("mine", "a"), discovered(leaf("theirs", "z"), "ufm"))
    (rack,) = (name for name in world.configure(ROWS).hypernodes if "tier1" in name)
    world.apply(discovered(hypernode(rack, 5, matching(".*")), "label")).settle()
    assert world.shape == "((a)) (a) (z)" and world.hypernodes[rack]["spec"]["tier"] == 1
    assert world.delete("HyperNode", rack).settle().shape == "((a)) (a) (z)"


def test_a_hand_made_parent_or_namesake_is_told_of_and_not_overruled():
    nodes = placed(a="1x", b="2x", c="3x")
    one, two, *_ = sorted(World(*nodes).configure(ROWS).hypernodes)
    world = World(*nodes, parent("mine", 2, one), leaf(two, "z")).configure(ROWS)
    assert world.shape == "((a)) ((c)) (z)"
    said = world.warnings["HyperNodeInTheWay"]
    assert f"mine is the parent of {one}" in said and f"the name {two} is taken" in said
    world.delete("HyperNode", "mine").delete("HyperNode", two).settle()
    assert (world.shape, world.warnings) == ("((a) (b) (c))", {})


def test_a_refused_write_is_told_of_and_tried_again_with_pauses():
    world = World(*placed(a="1x"))
    world.refusal = "a policy forbids it"
    world.configure(ROWS).settle(600)
    assert "a policy forbids it" in world.warnings["HyperNodeRefused"] and len(world.writes) < 20
    world.refusal = None
    assert (world.settle(60).shape, world.warnings) == ("((a))", {})


_PLACES = st.dictionaries(st.sampled_from("abcdef"), st.text("123", max_size=3), min_size=1)


@settings(max_examples=30)
@given(st.lists(st.tuples(_PLACES, st.permutations(["zone", "row", "rack"])), max_size=4))
def test_any_change_is_admitted_step_by_step_and_ends_as_a_fresh_start_would(rounds):
    world, nodes = World(), {}
    for places, keys in rounds:
        nodes |= places
        fresh = World(*placed(**nodes)).configure(by_labels(t=keys))
        world.apply(*placed(**places)).configure(by_labels(t=keys))
        assert world.shape == fresh.shape or "NothingDiscovered" in fresh.warnings
        world.writes.clear()
        world.restart()
        assert world.configure(by_labels(t=keys)).writes == []
