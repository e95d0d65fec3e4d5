"""Disruption budgets and resource quotas, as manifests."""

import pytest

from lahar.api.admission import draft
from lahar.api.manifests import Manifest
from tests.api.admission.verdicts import admitted, as_stored, refusal, warned_paths
from tests.support.objects import disruption_budget, manifest, resource_quota

BUDGET = disruption_budget("b", labels={"app": "web"}, maxUnavailable="25%")
QUOTA = resource_quota("q", {"requests.cpu": 4, "requests.nvidia.com/gpu": 8, "count/pods": 9})


def scoped(scope, operator, **fields):
    selector = {"matchExpressions": [{"scopeName": scope, "operator": operator, **fields}]}
    return resource_quota("q", {"pods": 1}, scopeSelector=selector)


@pytest.mark.parametrize(("obj", "plugin"), [(BUDGET, "pdb"), (QUOTA, "resourcequota")])
def test_only_standalone_is_the_author_told_that_it_needs_a_plugin(obj, plugin):
    (warning,) = admitted(obj).warnings
    assert warning.endswith(f"with the plugin {plugin}")
    assert draft(Manifest(obj, ""), on_kubernetes=True).report.warnings == []


@pytest.mark.parametrize("obj", [BUDGET, QUOTA])
def test_one_that_was_got_from_a_cluster_is_stored_without_its_status(obj):
    exported = obj | {"status": {"disruptionsAllowed": 3, "hard": {"pods": "1"}}}
    assert "status" not in admitted(exported).object
    assert admitted(exported, stored=[as_stored(obj)]).unchanged


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        (disruption_budget("b", minAvailable=1, maxUnavailable=1), "but not both"),
        (disruption_budget("b", minAvailable=-1), "spec.minAvailable: must be a number of pods"),
        (disruption_budget("b", minAvailable="2"), "with no quotes"),
        (disruption_budget("b", maxUnavailable="101%"), "from 0% to 100%"),
        (disruption_budget("b", maxUnavailable=0.5), "must be a whole number"),
        (disruption_budget("b", minAvaliable=1), "the nearest valid one is 'minAvailable'"),
        (BUDGET | {"apiVersion": "policy/v1beta1"}, "needs policy/v1"),
        (resource_quota("q", {"request.cpu": 1}), "the nearest valid one is 'requests.cpu'"),
        (resource_quota("q", {"cpu": -1}), "must not be negative"),
        (resource_quota("q", {"pods": 1.5}), "must be a whole number"),
        (resource_quota("q", {"cpu": 1}, scopes=["BestEffort"]), "in the scope BestEffort"),
        (resource_quota("q", {"secrets": 1}, scopes=["Terminating"]), "in the scope Terminating"),
        (resource_quota("q", {}, scopes=["Terminating", "NotTerminating"]), "no pod has both"),
        (scoped("BestEffort", "DoesNotExist"), "takes only the operator Exists"),
        (scoped("PriorityClass", "In"), "operator In needs values"),
    ],
)
def test_a_mistake_is_named(obj, cause):
    assert cause in refusal(obj)


def test_what_protects_or_bounds_nothing_gets_a_warning():
    assert "spec.selector" in warned_paths(manifest("PodDisruptionBudget", "b"))
    warnings = admitted(resource_quota("q", {"nvidia.com/gpu": 1, "services": 1})).warnings
    assert "bounded as requests.nvidia.com/gpu" in warnings[0]
    assert warnings[1].startswith("spec.hard[services]: has no effect")
