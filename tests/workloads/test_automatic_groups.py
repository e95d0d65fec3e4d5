from lahar.api.changes import Change
from lahar.api.objects import annotations_of, key_of, owner_reference
from lahar.api.transitions import created
from lahar.workloads.pod_groups import PodGroupController
from tests.support.objects import pod

UID = "00000000-0000-4000-8000-000000000001"


def show(controller, kind, obj):
    obj = created(obj, obj["metadata"].get("uid", "uid"), now=0)
    obj["metadata"]["resourceVersion"] = "1"
    controller.observe(Change(kind, key_of(obj), obj))


def member(**annotations):
    obj = pod("p", f"podgroup-{UID}", annotations=annotations)
    obj["metadata"]["ownerReferences"] = [owner_reference("apps/v1", "StatefulSet", "s", UID)]
    return obj


def test_an_automatic_group_takes_its_times_from_its_pod_and_its_owner_and_follows_them():
    controller, promised = PodGroupController(), {"volcano.sh/sla-waiting-time": "5m"}
    metadata = {"name": "s", "namespace": "default", "uid": UID, "annotations": promised}
    show(controller, "StatefulSet", {"kind": "StatefulSet", "metadata": metadata})
    show(controller, "Pod", member(**{"lahar/running-estimate": "1h", "other": "x"}))

    (create,) = controller.step(0)
    assert annotations_of(create.object) == promised | {"lahar/running-estimate": "1h"}
    show(controller, "PodGroup", create.object)
    assert controller.step(0) == []

    show(controller, "Pod", member(**{"sla-waiting-time": "1m"}))
    (replace,) = controller.step(0)
    assert annotations_of(replace.object) == promised | {"sla-waiting-time": "1m"}
