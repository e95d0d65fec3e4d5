import csv
import json
from collections import Counter

import pytest

from lahar.api.errors import InvalidError, LaharError
from lahar.simulation.openb import read_trace

NODES = """\
sn,cpu_milli,memory_mib,gpu,model
small,32000,262144,1,T4
large,96000,786432,4,V100
"""
PODS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time
half,6000,12288,1,500,T4|P100,0,100
quarter,6000,12288,1,250,T4,10,40
wide,12000,100000,2,1000,,20,
plain,3152,5600,0,0,,30,30
"""


def trace_of(pods=PODS, nodes=NODES, encoding="utf-8"):
    return read_trace((nodes.encode(encoding), "nodes.csv"), (pods.encode(encoding), "pods.csv"))


def objects_in(trace):
    return [manifest.object for manifest in trace.manifests()]


@pytest.fixture
def small_trace(saved):
    return "--openb-nodes", saved("nodes.csv", NODES), "--openb-pods", saved("pods.csv", PODS)


def test_pods_arrive_share_cards_of_their_model_and_run_for_their_time(result_of, small_trace):
    pods = result_of(*small_trace)["pods"]
    assert [(pod["name"], pod["started"], pod["ended"]) for pod in pods] == [
        ("half", 0, 100),
        ("quarter", 10, 40),
        ("wide", 20, None),
        ("plain", 30, 30),
    ]
    assert [pod["node"] for pod in pods[:3]] == ["small", "small", "large"]


def test_the_default_list_replays_on_all_of_its_nodes(result_of, shared):
    nodes, pods = (
        shared / f"traces/openb/openb_{name}.csv"
        for name in ("node_list_all_node", "pod_list_default")
    )
    result = result_of("--openb-nodes", nodes, "--openb-pods", pods)
    assert (result["summary"]["nodes"], result["summary"]["promiseViolations"]) == (1523, [])
    assert {pod["outcome"] for pod in result["pods"]} == {"succeeded"}
    assert {
        pod["name"]: (pod["arrived"], pod["ended"] - pod["started"]) for pod in result["pods"]
    } == {
        row["name"]: (
            int(row["creation_time"]),
            int(row["deletion_time"]) - int(row["creation_time"]),
        )
        for row in csv.DictReader(pods.read_text().splitlines())
    }


def test_fill_packs_copies_that_never_leave_and_reports_the_share_placed(result_of, small_trace):
    result = result_of(*small_trace, "--fill", "2", "--seed", "3")
    shares = {"half": 500, "quarter": 250, "wide": 2000, "plain": 0}
    asked = Counter()
    for pod in result["pods"]:
        asked[pod["outcome"]] += shares[pod["name"].partition("-copy-")[0]]
        assert pod["started"] in (None, pod["arrived"])
    assert set(asked) == {"running", "pending"}
    assert 10_000 - 2000 < asked.total() <= 10_000
    assert result["summary"]["gpuAllocationPercent"] == 100 * asked["running"] / 5000
    assert [pod["name"] for pod in result["pods"]] == names_in(trace_of()[0].filled(2, seed=3))


CARDS = "sn,cpu_milli,memory_mib,gpu\na,64000,262144,2\n"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"


def test_a_fraction_sits_on_one_card(result_of, saved):
    nodes, pods = saved("nodes.csv", CARDS), saved("pods.csv", HEADER + "p,1000,1024,1,600")
    result = result_of("--openb-nodes", nodes, "--openb-pods", pods, "--fill", "1")
    assert [pod["outcome"] for pod in result["pods"]] == ["running", "running", "pending"]
    assert result["summary"]["gpuAllocationPercent"] == 60


def test_under_any_config_a_fill_deals_cards_and_holds_no_room(command, saved):
    config = """
        actions: enqueue, allocate, preempt
        configurations: [{name: allocate, arguments: {hold.after: 0s}}]
        tiers: [{plugins: [{name: gang}, {name: deviceshare}, {name: binpack}]}]
    """
    pods = HEADER + "small,1000,1024,1,300\nlarge,1000,1024,1,800"
    ran = command(
        *("--openb-nodes", saved("nodes.csv", CARDS), "--openb-pods", saved("pods.csv", pods)),
        *("--fill", "3", "--seed", "4", "--config", saved("config.yaml", config), "-o", "json"),
    )
    assert "the action preempt has no effect" in ran.stderr
    assert "deviceshare deals vGPU all the same" in ran.stderr
    result = json.loads(ran.stdout)
    outcomes = [pod["outcome"] for pod in result["pods"]]
    assert "running" in outcomes[outcomes.index("pending") :]
    assert all(pod["started"] in (None, pod["arrived"]) for pod in result["pods"])
    assert [row["job"] for row in result["waiting"]] == [
        pod["name"] for pod in result["pods"] if pod["outcome"] == "pending"
    ]


def names_in(trace):
    return [pod.name for pod in trace.pods]


def test_the_seed_decides_the_shuffle_and_the_copies_are_numbered():
    trace, _ = trace_of()
    first = names_in(trace.filled(4, seed=1))
    assert first == names_in(trace.filled(4, seed=1)) != names_in(trace.filled(4, seed=2))
    assert sorted(first[:4]) == sorted(names_in(trace))
    numbers = [int(name.partition("-copy-")[2]) for name in first[4:]]
    assert numbers == list(range(1, len(first) - 3))


def test_a_list_that_asks_for_more_than_the_fill_loses_pods():
    trace, _ = trace_of()
    for seed in range(10):
        kept = trace.filled(0.5, seed)
        assert set(names_in(kept)) < set(names_in(trace))
        assert sum(pod.gpu_milli for pod in kept.pods) <= 2500


def test_a_fill_that_cannot_be_reached_is_refused():
    with pytest.raises(LaharError, match="more than 1,000,000 pods"):
        trace_of()[0].filled(1e9, seed=0)
    with pytest.raises(LaharError, match="needs nodes that have GPUs"):
        trace_of(nodes="sn,cpu_milli,memory_mib,gpu\na,1,1,0")[0].filled(1, seed=0)


SPELLINGS = {
    "CRLF": PODS.replace("\n", "\r\n"),
    "semicolons": PODS.replace(",", ";"),
    "tabs": PODS.replace(",", "\t"),
    "spaces after commas": PODS.replace(",", ", "),
    "a title and empty rows": "Pods, March\n\n" + PODS.replace("\nwide", "\n,,,\nwide"),
    "a header in words": PODS.replace("cpu_milli", '"CPU Milli"'),
    "decimal places": PODS.replace("6000", "6000.00"),
    "exponents": PODS.replace("100000", "1e+05").replace("12288", "1.2288E+04"),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(spelling, encoding):
    trace, warnings = trace_of(SPELLINGS[spelling], encoding=encoding)
    assert (objects_in(trace), warnings) == (objects_in(trace_of()[0]), [])


def test_a_column_of_the_users_own_is_skipped_with_a_warning():
    trace, warnings = trace_of(nodes=NODES.replace("\n", ",remarks\n"))
    assert objects_in(trace) == objects_in(trace_of()[0])
    assert warnings == ["nodes.csv, line 1: the column 'remarks' is not used"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PODS, "", ": is empty"),
        (PODS.partition("\n")[2], "", ": has no rows below its header"),
        ("num_gpu", "gpus", ": has no column num_gpu"),
        ("deletion_time", "delete_time", ", line 1: unknown column 'delete_time'; the nearest"),
        ("gpu_spec", "gpu_milli", ", line 1: has the column gpu_milli twice"),
        ("quarter", "", ", line 3: name: is empty"),
        ("12000", "12.000", ", line 4: cpu_milli: '12.000' is not a whole number"),
        ("12000", "-1", ", line 4: cpu_milli: '-1' is not a whole number"),
        ("12000", "1.25e1", ", line 4: cpu_milli: '1.25e1' is not a whole number"),
        ("10,40", "10,9", ", line 3: deletion_time: is before creation_time"),
        ("1,250", "1,2500", ", line 3: gpu_milli: is a share of one card"),
        ("1,250", "1,0", ", line 3: gpu_milli: is 0, though num_gpu asks for a card"),
        ("30,30", "30,30,30", ", line 5: has 9 values under 8 columns"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_table_gets_its_file_line_column_and_cause(old, new, message):
    with pytest.raises(InvalidError) as raised:
        trace_of(PODS.replace(old, new))
    assert str(raised.value).startswith(f"pods.csv{message}")
