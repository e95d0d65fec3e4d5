"""The sources `ufm` and `ibnetdiscover`, and the trees that cables make."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.discovery.formats.ufm import read_ports
from lahar.discovery.hosts import Directory
from tests.discovery.outputs import fat_tree, ibnetdiscover, ufm_ports
from tests.discovery.world import World, discovered, reports, source, ufm
from tests.support.hypernodes import leaf, parent
from tests.support.objects import node

NODES = [f"n{n}" for n in range(8)]
THREE_TIERS = "(((n0 n1) (n2 n3)) ((n4 n5) (n6 n7)))"
SCAN = source("ibnetdiscover", configMaps=[{"name": "fabric"}])


def asked_ufm(cables, *others):
    return World(*NODES, *others).configure(ufm()).hear_from_ufm(cables)


def scanned(cables, *others):
    fabric = reports("fabric", {"scan": ibnetdiscover(cables)})
    return World(*NODES, *others, fabric).configure(SCAN)


@pytest.fixture(params=[asked_ufm, scanned])
def discover(request):
    return request.param


@pytest.mark.parametrize("rails", [1, 3])
def test_the_tiers_follow_the_links_and_rails_merge(discover, rails):
    world = discover(fat_tree(rails=rails))
    assert (world.shape, world.warnings) == (THREE_TIERS, {})
    assert world.tiers() == {1: "leaf", 2: "spine", 3: "core"}
    assert world.hypernodes.keys() == discover(fat_tree(rails=rails)[::-1]).hypernodes.keys()


def test_leaves_merge_through_a_chain_of_nodes(discover):
    cables = [("n0", "a"), ("n1", "a"), ("n1", "b"), ("n2", "b"), ("n2", "c"), ("n3", "d")]
    assert discover([*cables, *((each, "spine") for each in "abcd")]).shape == "((n0 n1 n2) (n3))"


def test_a_host_that_is_no_node_is_reported_and_shapes_nothing(discover):
    storage = [("nas", "leaf00"), ("nas", "leaf01"), ("tape", "store"), ("store", "spine00")]
    world = discover([*fat_tree(pods=1), *storage])
    assert world.shape == "((n0 n1) (n2 n3))"
    assert world.events("UnknownHosts")[0].endswith("more than one: nas; tape")
    assert world.apply(node("tape")).settle().shape == "((n0 n1) (n2 n3) (tape))"


def test_leaves_that_are_cabled_to_each_other_meet_in_the_second_tier(discover):
    assert discover([("n0", "a"), ("n1", "b"), ("a", "b")]).shape == "((n0) (n1))"


@pytest.mark.parametrize(
    ("host", "found"),
    [
        ("GPU-1", "gpu-1.example.com"),
        ("gpu-1.example.com.", "gpu-1.example.com"),
        ("gpu-2.ib.example.com", "gpu-2"),
        ("gpu-1.example.org", None),
        ("gpu-3", None),
        ("gpu-3.west", "gpu-3.west"),
        ("10", None),
        ("", None),
    ],
)
def test_a_host_matches_one_node_or_none(host, found):
    names = ["gpu-1.example.com", "gpu-2", "gpu-3.east", "gpu-3.west", "10.0.0.1"]
    assert Directory((name, name) for name in names).find(host) == found


def test_a_host_is_also_found_by_the_hostname_label():
    renamed = node("i-0abc", labels={"kubernetes.io/hostname": "dgx7"})
    assert scanned([("DGX7", "a")], renamed).shape == "(i-0abc)"


def test_with_only_the_hosts_ports_ufm_gives_volcanos_tree_and_keeps_its_names():
    fields = ("description", "system_name", "peer_node_name")
    ports = [port for port in ufm_ports(fat_tree()) if "Computer" in port["description"]]
    ports = [{name: port[name] for name in fields} for port in ports]
    ports.append({"description": "Computer IB Port", "system_name": "n0", "peer_node_name": "N/A"})
    volcanos = [leaf(f"leaf-hn-{n}", f"n{2 * n}", f"n{2 * n + 1}") for n in range(4)]
    volcanos.append(parent("spine-hn", 2, *(f"leaf-hn-{n}" for n in range(4))))
    world = World(*NODES, *(discovered(each, "ufm") for each in volcanos))
    names = set(world.hypernodes)
    world.configure(ufm()).hear_from_ufm(ports=ports)
    assert world.shape == "((n0 n1) (n2 n3) (n4 n5) (n6 n7))" and set(world.hypernodes) == names
    assert world.hear_from_ufm(fat_tree()).shape == THREE_TIERS and set(world.hypernodes) > names


def test_switches_with_the_factorys_name_stay_apart():
    ports = ufm_ports(fat_tree())
    for port in ports:
        for field in ("system_name", "peer_node_name"):
            port[field] = port[field] if port[field] in NODES else "Quantum Mellanox Technologies"
    assert World(*NODES).configure(ufm()).hear_from_ufm(ports=ports).shape == THREE_TIERS


def test_a_rail_that_is_down_changes_nothing_and_a_leaf_that_is_gone_goes():
    cables = fat_tree(rails=2)
    world = asked_ufm(cables)
    world.writes.clear()
    assert world.hear_from_ufm([each for each in cables if "leaf00r0" not in each]).writes == []
    world.hear_from_ufm([each for each in cables if "leaf00" not in str(each)])
    assert world.shape == "(((n2 n3)) ((n4 n5) (n6 n7)))"


def test_the_first_tier_can_leave_room_below():
    world = asked_ufm(fat_tree())
    names = set(world.hypernodes)
    world.configure(ufm(firstTier=2)).hear_from_ufm(fat_tree())
    assert world.tiers() == {2: "leaf", 3: "spine", 4: "core"} and set(world.hypernodes) == names


@pytest.mark.parametrize("cables", [[], [("stranger", "leaf00")]])
def test_an_empty_answer_deletes_nothing(cables):
    world = asked_ufm(fat_tree()).hear_from_ufm(cables)
    assert (
        world.shape == THREE_TIERS and "nothing is changed" in world.events("NothingDiscovered")[0]
    )


@pytest.mark.parametrize("body", [b"<html>", b'[{"tier": 1}', b'{"a": 1}', b"[1]", b"[" * 10**5])
def test_what_is_no_list_of_ports_is_refused(body):
    with pytest.raises(ValueError, match=r"^the answer is not"):
        read_ports(body)


def test_separate_subnets_get_no_common_root():
    assert scanned([("n0", "a"), ("n1", "b")]).shape == "(n0) (n1)"


def test_a_scan_may_be_compressed_split_and_saved_on_windows():
    text = ibnetdiscover(fat_tree())
    cut = text.index("\n\n", len(text) // 2)
    parts = {"1.gz": gzip.compress(text[:cut].encode()), "2": text[cut:].replace("\n", "\r\n")}
    parts["2"] = parts["2"].encode("utf-16")
    assert World(*NODES, reports("fabric", parts)).configure(SCAN).shape == THREE_TIERS


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[: text.index("\n\n", 900)], "is cut short"),
        (lambda text: text.replace('"[1]', "[1]", 1), "fabric: line "),
        (lambda text: "ibnetdiscover: iberror: failed: discover failed", "has no Switch or Ca"),
        (lambda text: gzip.compress(text.encode())[:-20], "bad gzip"),
    ],
)
def test_a_spoiled_scan_changes_nothing(spoil, said):
    world = scanned(fat_tree())
    world.fetch(reports("fabric", {"scan": spoil(ibnetdiscover(fat_tree()))}))
    assert world.delete("Node", "n0").settle().shape == THREE_TIERS
    assert said in world.events("DiscoveryFailed")[0]


_SWITCHES = st.sampled_from("abcdefg")
_CABLES = st.builds(
    lambda hosts, links: [*hosts, *links, *((each, each) for each in "abcdefg")],
    st.lists(st.tuples(st.sampled_from(NODES), _SWITCHES), min_size=1),
    st.lists(st.tuples(_SWITCHES, _SWITCHES), max_size=8),
)


@settings(max_examples=20)
@given(st.lists(_CABLES, max_size=3))
def test_any_recabling_ends_as_a_fresh_start_would_and_then_rests(rounds):
    world = asked_ufm(fat_tree())
    for cables in rounds:
        assert world.hear_from_ufm(cables).shape == asked_ufm(cables).shape
        world.writes.clear()
        world.restart()
        assert world.configure(ufm()).hear_from_ufm(cables).writes == []
