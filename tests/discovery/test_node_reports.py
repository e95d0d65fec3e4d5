"""The sources `roce` and `nvlink`, where each node speaks for itself."""

import pytest

from lahar.discovery.formats.lldp import read_neighbours
from lahar.discovery.formats.nvidia_smi import read_clique
from tests.discovery.outputs import CLUSTER, ZEROS, gpu, lldp, smi_csv, smi_listing, smi_xml
from tests.discovery.world import World, annotated, reports, source
from tests.support.objects import node

ROCE, NVLINK = source("roce"), source("nvlink")
SMI_FORMATS = pytest.mark.parametrize("printed", [smi_listing, smi_xml, smi_csv])


def cabled(name, *switches, **others):
    heard = {f"rdma{n}": switch for n, switch in enumerate(switches)}
    return annotated(name, lldp_neighbors=lldp(**heard, **others))


def in_clique(name, clique, cluster=CLUSTER):
    return node(name, labels={"nvidia.com/gpu.clique": f"{cluster}.{clique}"})


def test_the_nodes_neighbours_give_leaves_under_one_spine():
    world = World(cabled("a", "s1"), cabled("b", "s1", "s2"), cabled("c", "s2"), cabled("d", "s3"))
    assert world.apply(node("silent")).configure(ROCE).shape == "((a b c) (d))"
    assert world.apply(cabled("b", "s3")).settle().shape == "((a) (b d) (c))"
    assert world.warnings == {}


def test_only_the_chosen_interfaces_count_and_another_node_is_no_switch():
    world = World(cabled("a", "s1", "c", eno1="office"), cabled("b", "s2", "c", eno1="office"), "c")
    assert world.configure(source("roce", interfaces="rdma[0-9]+")).shape == "((a) (b))"
    assert world.configure(ROCE).shape == "((a b))"


def test_the_switches_reports_give_the_higher_tiers():
    switches = {
        "spine1.json": lldp(swp1="s0", swp2="s1", swp9="core.example.com", eth0="office"),
        "spine2.json": lldp(swp1="s2", swp2="s3", swp9="core.example.com", eth0="office"),
        "CORE": lldp(swp1="spine1", swp2="spine2"),
        "s0": lldp(swp1="a", swp9="spine1", eth0="office"),
        "s3": lldp(swp1="d", swp9="spine2", eth0="office"),
    }
    world = World(*(cabled(name, f"s{n}") for n, name in enumerate("abcd")))
    world.apply(reports("switches", switches))
    world.configure(source("roce", switchConfigMaps=[{"name": "switches"}]))
    assert world.shape == "(((a) (b)) ((c) (d)))" and world.tiers()[3] == "core"

    world.fetch(reports("switches", switches | {"spine2.json": lldp()}))
    assert world.shape == "(((a) (b)) ((c) (d)))"
    assert "spine2.json in the ConfigMap" in world.warnings["DiscoveryFailed"]


def test_reports_may_come_in_a_config_map_by_host():
    by_host = {"A.example.com.json": lldp(e="s1"), "b": lldp(e="s2"), "nas": lldp(e="s1")}
    world = World("a", cabled("b", "s1"), reports("hosts", by_host))
    world.configure(source("roce", configMaps=[{"name": "hosts"}]))
    assert world.shape == "((a b))" and world.warnings["UnknownHosts"].endswith(": nas")


@pytest.mark.parametrize("text", [lldp(), lldp(e="s9")[:-9], ""])
def test_a_node_with_an_unusable_report_keeps_its_place_while_others_move(text):
    world = World(cabled("a", "s1"), cabled("b", "s1"), cabled("c", "s2")).configure(ROCE)
    world.apply(*(annotated(name, lldp_neighbors=text) for name in "bcz"), cabled("d", "s1"))
    assert world.settle().shape == "((a b d) (c))"
    assert "want of a report: b: " in world.events("UnreadableReports")[0]
    world.restart()
    assert world.configure(ROCE).shape == "((a b d) (c))"
    assert world.apply(node("b")).delete("Node", "c").settle().shape == "((a d))"


def test_a_core_keeps_its_spines_while_all_under_one_have_unusable_reports():
    switches = {f"spine{n}": lldp(swp1=f"s{n}", swp9="core") for n in range(2)}
    switches["core"] = lldp(swp1="spine0", swp2="spine1")
    world = World(cabled("a", "s0"), cabled("b", "s1"), reports("switches", switches))
    world.configure(source("roce", switchConfigMaps=[{"name": "switches"}])).writes.clear()
    world.apply(annotated("a", lldp_neighbors=lldp())).settle()
    assert (world.shape, world.writes) == ("(((a)) ((b)))", [])


@pytest.mark.parametrize("field", ["configMaps", "switchConfigMaps"])
def test_a_config_map_that_was_emptied_changes_nothing(field):
    full = {"configMaps": {"c": lldp(e="s2")}, "switchConfigMaps": {"spine": lldp(e="s0", f="s1")}}
    world = World(cabled("a", "s0"), cabled("b", "s1"), "c")
    world.apply(*(reports(name.lower(), entries) for name, entries in full.items()))
    world.configure(source("roce", **{name: [{"name": name.lower()}] for name in full}))
    assert world.fetch(reports(field.lower(), {})).shape == "(((a) (b)) ((c)))"
    assert f"{field.lower()} is empty" in world.warnings["DiscoveryFailed"]


def test_a_warning_that_keeps_changing_is_not_retold_each_time():
    world = World(cabled("a", "s1")).configure(ROCE)
    for name in "bcd":
        world.apply(annotated(name, lldp_neighbors="")).settle(2)
    first, last = world.settle(60).events("UnreadableReports")
    assert "c: " not in first and "d: " in last


@pytest.mark.parametrize(
    "text",
    ["[]", "7", '{"lldp": 1}', '{"lldp": {"interface": [{}]}}', lldp(e="s").replace("via", "")],
)
def test_what_is_not_a_list_of_neighbours_is_refused(text):
    with pytest.raises(ValueError, match="is not the output of `lldpcli"):
        read_neighbours(text)


@SMI_FORMATS
def test_nvidia_smi_gives_the_same_clique_as_the_label(printed):
    assert read_clique(printed(gpu(32766), gpu(32766, CLUSTER.upper()))) == f"{CLUSTER}.32766"
    assert read_clique(printed(gpu(0, ZEROS))) == read_clique(printed(gpu(*["N/A"] * 4))) == ""


@SMI_FORMATS
@pytest.mark.parametrize(
    ("second", "said"),
    [
        (gpu("N/A", "N/A", "In Progress", "N/A"), "state is 'In Progress'"),
        (gpu(0, ZEROS, status="Insufficient Resources"), "status is 'Insufficient Resources'"),
        (gpu(2), "2 different cliques"),
        (gpu(cluster=CLUSTER[:20]), "lacks a valid ClusterUUID"),
    ],
)
def test_gpus_that_are_not_ready_or_disagree_give_no_clique(printed, second, said):
    with pytest.raises(ValueError, match=said):
        read_clique(printed(gpu(), second))


def test_two_columns_need_no_header():
    assert read_clique(f"{CLUSTER}, 7\n") == read_clique(f"7, {CLUSTER}") == f"{CLUSTER}.7"
    assert read_clique("[N/A], [N/A]") == ""


@pytest.mark.parametrize(
    "text", ["", "No devices were found", "<a", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>']
)
def test_what_nvidia_smi_did_not_print_is_refused(text):
    with pytest.raises(ValueError, match=r"fabric fields|XML"):
        read_clique(text)


def test_a_domain_is_one_clique_of_one_cluster_however_a_node_tells_of_it():
    world = World(
        in_clique("a", 1),
        annotated("b", nvidia_smi=smi_csv(gpu(1))),
        "c",
        in_clique("d", 2),
        in_clique("e", 1, CLUSTER.replace("5", "6")),
        in_clique("alone", 0, ZEROS),
        reports("gpus", {"c.xml": smi_xml(gpu(1)), "d": smi_listing(gpu(1))}),
    ).configure(source("nvlink", configMaps=[{"name": "gpus"}]))
    assert (world.shape, world.tiers()) == ("(a b c) (d) (e)", {1: "nvlink"})
    assert world.warnings["ConflictingTopology"].endswith("the label is believed: d")


def test_a_node_stays_while_its_fabric_starts_and_leaves_when_it_has_none():
    world = World(in_clique("a", 1), annotated("b", nvidia_smi=smi_csv(gpu()))).configure(NVLINK)
    world.apply(annotated("b", nvidia_smi=smi_csv(gpu(state="In Progress")))).settle()
    assert world.shape == "(a b)" and "In Progress" in world.warnings["UnreadableReports"]
    assert world.apply(annotated("b", nvidia_smi=smi_csv(gpu(0, ZEROS)))).settle().shape == "(a)"
