"""Whatever is done to a manifest, it is refused, or the core can read it."""

import copy

import pytest

from lahar.api.admission import admit
from lahar.api.errors import InvalidError
from lahar.api.manifests import Manifest
from lahar.api.transitions import created
from lahar.store import writer
from tests.api.admission.verdicts import as_stored
from tests.support.objects import host_port, job, node, pod, pod_group, queue, required, task, term

WRONG_VALUES = [None, "", "a\t/..", -1, 2**62, 0.5, True, [], [None], [{}], {}, {"x": ""}]
SPREAD = term(app="a") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
SPEC = {
    "gpus": 1,
    "container": host_port(80, "127.0.0.1")
    | {
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        "volumeMounts": [{"name": "v", "mountPath": "/v", "subPath": "a"}],
    },
    "initContainers": [{"name": "side", "restartPolicy": "Always"}],
    "volumes": [{"name": "v", "configMap": {"name": "c"}}],
    "affinity": required("podAntiAffinity", term(app="a") | {"matchLabelKeys": ["app"]}),
    "topologySpreadConstraints": [SPREAD],
    "tolerations": [{"key": "k", "operator": "Exists"}],
    "resources": {"limits": {"cpu": "2"}},
    "overhead": {"cpu": "1"},
    "hostNetwork": True,
}
OBJECTS = [
    pod("a", "g", labels={"app": "a"}, **SPEC),
    job(
        "a",
        task(run_for="1s") | {"dependsOn": {"name": []}},
        plugins={"svc": ["--a"]},
        policies=[{"action": "AbortJob", "events": ["PodFailed"]}],
    ),
    node("a", gpus=1, taints=[{"key": "k", "effect": "NoSchedule"}]),
    queue("a", capability={"cpu": "2"}, guarantee={"resource": {"cpu": "1"}}, parent="root"),
    pod_group("a", 1, minResources={"cpu": "1"}, minTaskMember={"w": 1}),
]


def damaged(value):
    """Every copy of the value in which one part is wrong."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = damaged(value[key]) if isinstance(value[key], dict | list) else ()
        for wrong in (*WRONG_VALUES, *inner):
            changed = copy.copy(value)
            changed[key] = wrong
            yield changed


@pytest.mark.parametrize("obj", OBJECTS, ids=lambda obj: obj["kind"])
@pytest.mark.parametrize("is_update", [False, True])
def test_a_damaged_object_is_refused_or_can_be_stored(obj, is_update):
    key = "default/a" if "namespace" in obj["metadata"] else "a"
    existing = {obj["kind"]: {key: as_stored(obj)}} if is_update else {}
    verdicts = set()
    for variant in damaged(obj):
        try:
            (first,) = admit([Manifest(variant, "f")], existing)
        except InvalidError:
            verdicts.add("refused")
            continue
        verdicts.add("admitted")
        assert "\t" not in writer.put(created(first.object, "uid", 0), None).fields["key"]
        assert admit([Manifest(first.object, "f")], existing)[0].object == first.object

    assert verdicts == {"refused", "admitted"}
