"""HyperNodes, and what jobs, pod groups and pods ask of the network."""

import pytest

from lahar.api.admission import draft
from lahar.api.manifests import Manifest
from tests.api.admission.verdicts import admitted, as_stored, refusal, warned_paths
from tests.support.hypernodes import hypernode, labelled, leaf, matching, named, parent
from tests.support.objects import job, manifest, pod, pod_group, task

TIER_1 = {"mode": "hard", "highestTierAllowed": 1}
TIER_2 = {"mode": "hard", "highestTierAllowed": 2}


def partitioned(total, size=2, **policy):
    policy = {"totalPartitions": total, "partitionSize": size, **policy}
    return task("w", total * size) | {"partitionPolicy": policy}


def stored(*objects):
    return list(map(as_stored, objects))


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        (hypernode("h", 1), "spec.members: must not be empty"),
        (manifest("HyperNode", "h", spec={"members": [named("a")]}), "spec.tier: is required"),
        (hypernode("h", -1, named("a")), "spec.tier: must be at least 0"),
        (hypernode("h", 1, named("a", "node")), "the nearest valid one is 'Node'"),
        (hypernode("h", 1, {"type": "Node"}), "spec.members[0].selector: is required"),
        (hypernode("h", 1, {"type": "Node", "selector": {}}), "needs exactly one of exactMatch"),
        (hypernode("h", 1, matching("gpu-(1")), "regexMatch.pattern: is not a regular expression"),
        (hypernode("h", 1, matching("gpu(?=1)")), "invalid perl operator"),
        (hypernode("h", 1, matching("")), "regexMatch.pattern: is required"),
        (parent("h", 2, "h"), "spec.members[0]: would make a cycle: h -> h"),
        (job("j", partitioned(2, minPartitions=3)), "minPartitions: is more than totalPartitions"),
        (job("j", partitioned(3, minPartitions=2) | {"minAvailable": 5}), "x partitionSize, 4"),
        (
            job("j", partitioned(2, networkTopology=TIER_1) | {"networkTopology": TIER_2}),
            "tasks[0].networkTopology: is for each partition, and differs",
        ),
        (job("j", networkTopology={"mode": "strict"}), "networkTopology.mode: unknown value"),
        (
            pod_group(
                "g", 1, subGroupPolicy=[{"networkTopology": TIER_1 | {"highestTierName": "a"}}]
            ),
            "subGroupPolicy[0].networkTopology: takes highestTierAllowed or highestTierName",
        ),
        (pod("p", annotations={"volcano.sh/network-topology-mode": "firm"}), "nor 'soft'"),
        (pod("p", annotations={"volcano.sh/network-topology-highest-tier": "x"}), "of a tier"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(obj, cause):
    assert cause in refusal(obj)


def test_a_second_parent_is_refused_whether_the_first_is_stored_or_comes_along():
    first, second = parent("spine-a", 2, "rack"), parent("spine-b", 2, "other", "rack")
    cause = "spec.members[1]: the HyperNode 'rack' would have two parents, 'spine-a' and 'spine-b'"

    assert cause in refusal(second, stored=stored(first))
    assert cause in refusal(first, second)


def test_a_cycle_is_refused_with_its_path():
    others, closing = (parent("a", 3, "b"), parent("b", 2, "c")), parent("c", 1, "a")

    assert "would make a cycle: c -> a -> b -> c" in refusal(closing, stored=stored(*others))
    assert "would make a cycle: c -> a -> b -> c" in refusal(closing, *others)


def test_a_long_cycle_is_named_in_part():
    ring = [parent(f"h{n}", 1, f"h{(n + 1) % 50}") for n in range(50)]

    assert "h0 -> h1 -> h2 -> h3 -> h4 -> h5 -> h6 -> h7 -> ... -> h0" in refusal(*ring)


def test_children_may_change_parents_in_one_apply():
    before = stored(parent("a", 2, "x"), parent("b", 2, "y"))

    assert not admitted(parent("a", 2, "y"), parent("b", 2, "x"), stored=before).unchanged
    assert "two parents" in refusal(parent("a", 2, "y"), stored=before)


def test_a_fault_that_got_in_blocks_no_edit_but_may_not_grow():
    before = stored(parent("a", 2, "x", "y"), parent("b", 2, "x", "y"))

    assert not admitted(parent("a", 2, "x", "z"), stored=before).unchanged
    assert "two parents" in refusal(parent("c", 2, "x"), stored=before)


def test_a_member_that_selects_nothing_or_is_not_lower_draws_a_warning():
    members = matching("rack-.*", "HyperNode"), named("rack", "HyperNode"), labelled("HyperNode")

    assert warned_paths(hypernode("h", 2, *members), leaf("rack", "a")) == [
        "spec.members[0]",
        "spec.members[2]",
    ]
    assert warned_paths(parent("h", 1, "rack"), leaf("rack", "a")) == ["spec.members[0]"]


@pytest.mark.parametrize(
    ("policy", "paths"),
    [
        ({"matchLabelKeys": ["role"], "minSubGroups": 2, "networkTopology": TIER_1}, []),
        ({"labelSelector": {"matchLabels": {"role": "prefill"}}, "minSubGroups": 1}, []),
        ({"name": "prefill"}, [""]),
        ({"labelSelector": {}, "minSubGroups": 2}, [".minSubGroups"]),
        ({"matchLabelKeys": ["role"], "networkTopology": {}}, [".networkTopology"]),
    ],
)
def test_a_policy_that_cannot_do_what_it_says_draws_a_warning(policy, paths):
    warned = warned_paths(pod_group("g", 1, subGroupPolicy=[policy]))

    assert warned == [f"spec.subGroupPolicy[0]{path}" for path in paths]


def test_a_job_with_every_topology_field_draws_no_warning():
    worker = partitioned(2) | {"networkTopology": TIER_1, "topologyPolicy": "restricted"}

    assert warned_paths(job("j", worker, networkTopology={"mode": "soft"})) == []


def test_an_annotation_that_no_automatic_group_will_take_draws_a_warning():
    given = {"volcano.sh/network-topology-highest-tier": "1"}
    worker = task()
    worker["template"]["metadata"]["annotations"] = given

    for obj in (pod("p", annotations=given), job("j", worker)):
        (warning,) = admitted(obj).warnings
        assert "networkTopology" in warning
    assert not draft(Manifest(pod("p", annotations=given), ""), on_kubernetes=True).report.warnings


def test_the_number_of_partitions_may_change_and_their_size_may_not():
    before = stored(job("j", partitioned(2, minPartitions=1)))

    grown = admitted(job("j", partitioned(3, minPartitions=2)), stored=before)

    assert grown.object["spec"]["minAvailable"] == 4
    assert "partitionSize: cannot change" in refusal(job("j", partitioned(1, 4)), stored=before)
