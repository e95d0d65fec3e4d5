"""What device plugins, fabric tools, engines and the kernel report: read rightly, or refused."""

import json
import math
import uuid

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from lahar.api.devices.cards import UNKNOWN_CARD, Share
from lahar.api.devices.families import inventory_of, shares_of
from lahar.api.devices.vgpu import vgpu_ask
from lahar.api.objects import annotations_of
from lahar.cgroups.knobs import UNLIMITED, Knob
from lahar.cgroups.tree import CPU, CPU_USE, MEMORY, PRESSURE, Hierarchy, PodTree
from lahar.discovery.formats.ibnetdiscover import read_topology
from lahar.discovery.formats.lldp import read_neighbours
from lahar.discovery.formats.nvidia_smi import read_clique
from lahar.discovery.formats.ufm import read_ports
from lahar.serving.exposition import read_page
from lahar.store.accounts import ledger_entry
from tests.discovery import outputs
from tests.fuzz.damage import damaged, damaged_files, misshapen, read
from tests.support import devices
from tests.support.objects import node, pod

_SIZES = st.lists(st.integers(1, 2**31 - 1), min_size=1, max_size=8)
_NODES = (
    devices.vgpu_node("n", 16384, 8192),
    devices.ascend_node("n", "Ascend910B3", 2, 65536, networks=(0, 1)),
    devices.annotated(
        node("n", extra={"volcano.sh/gpu-number": 2, "volcano.sh/gpu-memory": 100}),
        {"volcano.sh/gpu-unhealthy-ids": "0,1"},
    ),
)
_GRANTS = (
    (devices.vgpu(10, cards=2), devices.GIVEN, "a,NVIDIA,10,0:b[group1-2],NVIDIA,20,5:"),
    (devices.asking({"volcano.sh/gpu-number": 2}), "volcano.sh/gpu-index", "0,1"),
    (devices.asking({"huawei.com/npu-core": 2}), "huawei.com/npu-core", "3-vir02"),
    (
        devices.asking({"huawei.com/Ascend910B3": 1}),
        *("hami.io/Ascend910B3-devices-allocated", "a,Ascend910B3,65536,0:;"),
    ),
)
_CABLES = outputs.fat_tree(pods=1, hosts=1)
_GPUS = outputs.gpu(), outputs.gpu()
_SMI = outputs.smi_listing, outputs.smi_xml, outputs.smi_csv
_PAGE = """# TYPE a gauge
a{model="x"} 1.5
# TYPE b histogram
b_bucket{le="0.5"} 1
b_bucket{le="+Inf"} 2 1700000000
b_sum 3e2
"""


def encodable(text):
    """JSON, which brings these texts, cannot carry half of a surrogate pair."""
    return text.encode(errors="replace").decode()


@given(_SIZES)
def test_a_register_gives_its_cards(sizes):
    cards = inventory_of(devices.vgpu_node("n", *sizes, sick=[0])).cards
    assert [(c.memory, c.is_healthy) for c in cards] == [(n, i > 0) for i, n in enumerate(sizes)]


@given(_SIZES, st.integers(0, 99))
def test_a_grant_is_read_as_it_was_written(sizes, cores):
    asking = pod("p", nodeName="n", **devices.vgpu(1, cards=len(sizes)))
    shares = tuple(Share("vgpu", f"GPU-{i}", 0, size, cores) for i, size in enumerate(sizes))
    assert (
        shares_of(devices.annotated(asking, vgpu_ask(asking).annotations(shares, "n", 0))) == shares
    )


@pytest.mark.parametrize("valid", _NODES, ids=["vgpu", "ascend", "gpu-share"])
@given(data=st.data())
def test_a_damaged_register_gives_sound_cards_or_a_fault(valid, data):
    ((key, text),) = annotations_of(valid).items()
    odd = devices.annotated(valid, {key: encodable(data.draw(damaged(text)))})
    ids, cards, faults = inventory_of(odd)
    assert not (faults and cards)
    assert len(set(ids)) == len(cards)
    assert all(0 < card.memory < 2**31 for card in cards)
    assert all(int(amount) >= 0 for amount in ledger_entry(odd)["limits"].values())


@given(st.sampled_from(_GRANTS), st.data())
def test_a_damaged_grant_never_makes_a_bound_pods_cards_look_free(grant, data):
    asking, key, text = grant
    bound = pod("p", labels={"ring-controller.atlas": "ascend-310P"}, nodeName="n", **asking)
    whole = shares_of(devices.annotated(bound, {key: text}))
    odd = devices.annotated(bound, {key: encodable(data.draw(damaged(text)))})
    shares = shares_of(odd)
    assert UNKNOWN_CARD not in {share.card for share in whole}
    assert len(shares) >= len(whole) or [share.card for share in shares] == [UNKNOWN_CARD]
    assert "\t" in ledger_entry(odd)["demand"]


@given(st.sampled_from(_SMI), st.uuids(version=4), st.integers(0, 2**32 - 1), st.integers(1, 4))
def test_every_form_of_nvidia_smi_gives_the_same_clique(form, cluster, clique, count):
    assert read_clique(form(*[outputs.gpu(clique, str(cluster))] * count)) == f"{cluster}.{clique}"


@given(damaged(*(form(*_GPUS) for form in _SMI)).map(encodable))
def test_damaged_nvidia_smi_gives_a_clique_or_a_clear_error(text):
    if clique := read(read_clique, text, refusal=ValueError):
        cluster, number = clique.split(".")
        assert uuid.UUID(cluster)
        assert 0 <= int(number) < 2**32


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("XYZ")), min_size=1))
def test_ufm_and_ibnetdiscover_give_the_cables_of_each_host(cables):
    by_ufm = read_ports(json.dumps(outputs.ufm_ports(cables)).encode())
    for wiring in (by_ufm, read_topology({"scan": outputs.ibnetdiscover(cables)})):
        leaves = wiring.leaves.items()
        assert {(host, wiring.titles[e]) for host, own in leaves for e in own} == set(cables)


def _is_whole(wiring):
    switches = {each for group in (*wiring.links, *wiring.leaves.values()) for each in group}
    return switches <= wiring.titles.keys()


@given(damaged(outputs.ibnetdiscover(_CABLES)).map(encodable))
def test_damaged_ibnetdiscover_gives_a_whole_wiring_or_a_clear_error(text):
    wiring = read(read_topology, {"scan": text}, refusal=ValueError)
    assert wiring is None or _is_whole(wiring)


@given(damaged_files(json.dumps(ports := outputs.ufm_ports(_CABLES))) | misshapen(ports))
def test_a_damaged_answer_of_ufm_gives_a_whole_wiring_or_a_clear_error(body):
    wiring = read(read_ports, body, refusal=ValueError)
    assert wiring is None or _is_whole(wiring)


@given(
    damaged(lldp := outputs.lldp(e0="a", e1="b")) | misshapen(json.loads(lldp)).map(bytes.decode)
)
def test_damaged_lldp_gives_neighbours_or_a_clear_error(text):
    for each in read(read_neighbours, encodable(text), refusal=ValueError) or ():
        assert each.chassis
        assert all(isinstance(field, str) for field in each)


@given(st.dictionaries(st.text(), st.integers(-(2**40), 2**40), min_size=1, max_size=4))
def test_an_engines_series_are_added_up_whatever_their_labels(values):
    gauge = Gauge("waiting", "Requests", ["model"], registry=(registry := CollectorRegistry()))
    for model, value in values.items():
        gauge.labels(model).set(value)
    page = read_page(generate_latest(registry).decode(), ["waiting"])
    assert page.values == {"waiting": sum(values.values())}


@example(f"a 1 {'9' * 400}")
@given(damaged(_PAGE).map(encodable))
def test_a_damaged_page_of_metrics_gives_finite_numbers_or_is_refused(text):
    try:
        page = read_page(text, ["a", "b"], buckets=True)
    except ValueError:
        return
    assert all(map(math.isfinite, page.values.values()))
    assert not any(math.isnan(bound) for counts in page.buckets.values() for bound in counts)


_CGROUP_FILES = {
    "cpu.stat": ("usage_usec 2500000\nuser_usec 1\n", lambda tree: tree.cpu_seconds(""), 2.5),
    "cpu.pressure": (
        "some avg10=0.00 avg60=0.00 total=500000\nfull avg10=0.00 total=1\n",
        *(lambda tree: tree.stalled_seconds(""), 0.5),
    ),
    "cpu.max": ("max 100000\n", lambda tree: tree.read("", Knob.QUOTA), UNLIMITED),
    "cpu.weight": ("100\n", lambda tree: tree.read("", Knob.WEIGHT), 1024),
}


@given(name=st.sampled_from(list(_CGROUP_FILES)), data=st.data())
def test_a_damaged_cgroup_file_gives_a_number_or_an_os_error(tmp_path_factory, name, data):
    folder = tmp_path_factory.getbasetemp()
    tree = PodTree(dict.fromkeys((CPU, CPU_USE, MEMORY, PRESSURE), Hierarchy(str(folder), True)))
    text, number_in, number = _CGROUP_FILES[name]
    (folder / name).write_text(text)
    assert number_in(tree) == number
    (folder / name).write_bytes(data.draw(damaged_files(text)))
    assert math.isfinite(read(number_in, tree, refusal=OSError) or 0)
