"""Stand-ins for what Karmada's own controllers would make, and its API server in virtual time."""

import copy

from lahar.api.admission import admit
from lahar.api.changes import Change, Create, Delete, Replace, SetStatus
from lahar.api.kinds import ALL_KINDS, KARMADA_CLUSTER, KINDS
from lahar.api.manifests import Manifest
from lahar.api.objects import key_of, version_of
from lahar.federation.data import DataSources
from lahar.federation.karmada.clusters import Sites
from lahar.federation.karmada.controllers import karmada_controllers
from lahar.federation.karmada.placement import admitted, is_suspended
from lahar.simulation.memory import MemoryCluster
from tests.support.federation import REFRESH, Catalogue
from tests.support.objects import pod_spec, quantities


def karmada_cluster(name, gpus=8, used=0, is_ready=True, annotations=None):
    sums = {
        "allocatable": quantities(cpu=1000, gpus=gpus, pods=1000),
        "allocated": quantities(gpus=used),
    }
    return {
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": name, "annotations": annotations or {}},
        "status": {
            "conditions": [{"type": "Ready", "status": str(is_ready)}],
            "resourceSummary": sums,
        },
    }


def binding_for(workload, placement=None):
    namespace, _, name = key_of(workload).partition("/")
    resource = {field: workload[field] for field in ("apiVersion", "kind")}
    spec = {"resource": resource | {"namespace": namespace, "name": name}}
    return {
        "apiVersion": "work.karmada.io/v1alpha2",
        "kind": "ResourceBinding",
        "metadata": {"namespace": namespace, "name": f"{name}-{workload['kind'].lower()}"},
        "spec": spec | ({"placement": placement} if placement else {}),
    }


def deployment(name, replicas=1, queue=None, **pod):
    labels = {"app": name} | ({"volcano.sh/queue-name": queue} if queue else {})
    template = {"metadata": {"labels": labels}, "spec": pod_spec(restartPolicy="Always", **pod)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    metadata = {"namespace": "default", "name": name}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


class Karmada:
    def __init__(self, *objects, **gpus):
        self.store, self.catalogue, self.now = MemoryCluster(), Catalogue(), 0.0
        self.clusters = {name: karmada_cluster(name, count) for name, count in gpus.items()}
        self.writes = []
        self.restart()
        self.apply(*objects)

    def restart(self):
        self._data = DataSources(REFRESH, ["HyperJob", "Job", "Deployment"])
        self._controllers = karmada_controllers(self._data, Sites())
        for each in self.clusters.values():
            self._controllers.observe(Change(KARMADA_CLUSTER, key_of(each), each))
        for kind, objects in self.store.objects.items():
            for key, obj in objects.items():
                self._controllers.observe(Change(kind, key, obj))

    def set_cluster(self, obj):
        self.clusters[key_of(obj)] = obj
        self._controllers.observe(Change(KARMADA_CLUSTER, key_of(obj), obj))
        self.advance(1)

    def seen_by_admission(self):
        return self.store.objects

    def apply(self, *objects):
        own = [Manifest(each, "test") for each in objects if each["kind"] in KINDS]
        for each in admit(own, self.seen_by_admission()):
            self._write(
                Replace(each.object, version_of(each.current))
                if each.current
                else Create(each.object)
            )
        self._write(*(Create(each) for each in objects if each["kind"] not in KINDS))
        self.advance(1)

    def delete(self, kind, name):
        obj = self.get(kind, name)
        self._write(Delete(kind, key_of(obj), obj["metadata"]["uid"]))
        self.advance(1)

    def report(self, name, phase, **counts):
        obj = self.get("Job", name)
        self._write(
            SetStatus("Job", key_of(obj), {"state": {"phase": phase}, **counts}, version_of(obj))
        )
        self.advance(2)

    def advance(self, seconds):
        end = self.now + seconds
        for _ in range(10_000):
            self.catalogue.serve(self._data, self.now)
            if (due := self._controllers.next_due()) is None or due > end:
                self.now = end
                return
            self.now = max(due, self.now)
            self.writes += (writes := self._controllers.step(self.now))
            self._write(*writes)
        raise AssertionError("the controller never comes to rest")

    def get(self, kind, name):
        return copy.deepcopy(self.store.objects[kind].get(ALL_KINDS[kind].key("", name)))

    def names(self, kind):
        return sorted(obj["metadata"]["name"] for obj in self.store.objects[kind].values())

    def released(self):
        bindings = self.store.objects["ResourceBinding"].values()
        return sorted(
            each["spec"]["resource"]["name"] for each in bindings if not is_suspended(each)
        )

    def clusters_of(self, kind, name):
        return (
            self.get(kind, name)["spec"]
            .get("placement", {})
            .get("clusterAffinity", {})
            .get("clusterNames")
        )

    def _write(self, *writes):
        for change in self.store.write(writes, self.now):
            self._controllers.observe(change)
            if change.kind in ("Job", "Deployment"):
                self._detect(change)

    def _detect(self, change):
        policy = self.store.objects["PropagationPolicy"].get(change.key, {"spec": {}})
        binding = binding_for(change.object, policy["spec"].get("placement"))
        stored = self.store.objects["ResourceBinding"].get(key_of(binding))
        if change.deleted:
            if stored:
                self._write(Delete("ResourceBinding", key_of(stored), stored["metadata"]["uid"]))
        elif not stored:
            self._write(Create(admitted(binding, is_new=True)))
