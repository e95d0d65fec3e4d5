"""Discovery on a cluster in memory, in virtual time. Admission judges each of its writes."""

import base64
import json
import random

import yaml

from lahar.api.admission import admit
from lahar.api.changes import Create, Delete, Replace, address_of
from lahar.api.hypernodes import read_hypernode
from lahar.api.manifests import Manifest
from lahar.api.objects import key_of, version_of
from lahar.discovery.controller import DiscoveryController
from lahar.discovery.formats.ufm import read_ports
from lahar.discovery.node_counts import NodeCounter
from lahar.discovery.reports import read_config_maps
from lahar.discovery.writes import SOURCE_LABEL
from lahar.simulation.memory import MemoryCluster
from lahar.workloads.controllers import Together
from tests.discovery.outputs import ufm_ports
from tests.support.objects import manifest, node

NAMESPACE, NAME = "volcano-system", "volcano-controller-configmap"


def source(name, **config):
    return {"source": name, "enabled": True, "config": config}


def ufm(endpoint="ufm.example.com", **config):
    secret = {"secretRef": {"name": "ufm-credentials"}}
    return source("ufm", endpoint=endpoint, **config) | {"credentials": secret}


def by_labels(**types):
    levels = {
        name: [{"nodeLabel": key} for key in (*keys, "kubernetes.io/hostname")]
        for name, keys in types.items()
    }
    return source("label", networkTopologyTypes=levels)


def config_text(*sources):
    return yaml.safe_dump({"networkTopologyDiscovery": list(sources)})


def config_map(text, name=NAME, namespace=NAMESPACE):
    return manifest("ConfigMap", name, namespace, data={"volcano-controller.conf": text})


def reports(name, entries):
    data = {key: text for key, text in entries.items() if isinstance(text, str)}
    binary = {key: base64.b64encode(entries[key]).decode() for key in entries.keys() - data.keys()}
    return manifest("ConfigMap", name, NAMESPACE, data=data, binaryData=binary)


def annotated(name, **annotations):
    obj = node(name)
    obj["metadata"]["annotations"] = {
        f"lahar/{key.replace('_', '-')}": text for key, text in annotations.items()
    }
    return obj


def discovered(hypernode, source, labels=None):
    hypernode["metadata"]["labels"] = {SOURCE_LABEL: source, **(labels or {})}
    return hypernode


def shape_of(hypernodes):
    """Such as "((a b) (c))": a pair of brackets for each HyperNode."""
    specs = {key_of(each): read_hypernode(each) for each in hypernodes}

    def drawn(name):
        children = (drawn(child) for child in specs[name].children if child in specs)
        return f"({' '.join(sorted([*specs[name].nodes, *children]))})"

    roots = specs.keys() - {child for spec in specs.values() for child in spec.children}
    return " ".join(sorted(map(drawn, roots)))


class World:
    def __init__(self, *given):
        self.cluster = MemoryCluster()
        self.now = 1000.0
        self.writes = []  # Discovery's, of HyperNodes.
        self.refusal = None
        self._order = random.Random(0)
        self.restart()
        self.apply(*(node(each) if isinstance(each, str) else each for each in given))

    def restart(self):
        self.discovery = DiscoveryController(lambda summary: setattr(self, "summary", summary))
        self._controllers = Together([self.discovery, NodeCounter()])
        for kind in ("Node", "HyperNode"):
            self.apply(*self.cluster.objects[kind].values())

    def configure(self, *sources, text=None):
        self.apply(config_map(config_text(*sources) if text is None else text))
        self.discovery.configure(self.cluster.objects["ConfigMap"][f"{NAMESPACE}/{NAME}"])
        return self.fetch()

    def fetch(self, *config_maps):
        self.apply(*config_maps)
        for each in self.discovery.sources:
            try:
                if each.name != "ufm":
                    answer = read_config_maps(each, self.cluster.objects["ConfigMap"])
                    self.discovery.answered(each, answer)
            except ValueError as error:
                self.discovery.failed(each, str(error))
        return self.settle()

    def hear_from_ufm(self, cables=None, ports=None):
        (asked,) = (each for each in self.discovery.sources if each.name == "ufm")
        body = json.dumps(ufm_ports(cables) if ports is None else ports).encode()
        self.discovery.answered(asked, read_ports(body))
        return self.settle()

    def apply(self, *given):
        for obj in given:
            stored = self.cluster.objects[obj["kind"]].get(key_of(obj))
            self._write(Replace(obj, version_of(stored)) if stored else Create(obj))
        return self

    def delete(self, kind, key):
        self._write(Delete(kind, key, self.cluster.objects[kind][key]["metadata"]["uid"]))
        return self

    def settle(self, seconds=10):
        end = self.now + seconds
        for _ in range(1000):
            if (due := self._controllers.next_due()) is None or due > end:
                self.now = end
                return self
            self.now = max(self.now, due)
            writes = self._controllers.step(self.now)
            self._order.shuffle(writes)
            for write in writes:
                self._perform(write)
        raise AssertionError("it never settles")

    @property
    def hypernodes(self):
        return self.cluster.objects["HyperNode"]

    @property
    def shape(self):
        return shape_of(self.hypernodes.values())

    @property
    def warnings(self):
        return {topic.reason.value: message for topic, message in self.summary.warnings.items()}

    def tiers(self):
        specs = (each["spec"] for each in self.hypernodes.values())
        return {spec["tier"]: spec["tierName"] for spec in specs}

    def events(self, reason):
        events = self.cluster.objects["Event"].values()
        return [each["message"] for each in events if each["reason"] == reason]

    def _perform(self, write):
        kind, key = address_of(write)
        if kind == "HyperNode" and isinstance(write, Create | Replace | Delete):
            self.writes.append(write)
            if self.refusal:
                self._controllers.refused(write, self.refusal, self.now)
                return
            if not isinstance(write, Delete):
                obj = write.object | {"metadata": dict(write.object["metadata"])}
                obj["metadata"].pop("resourceVersion", None)
                admit([Manifest(obj, key)], self.cluster.objects)
        self._write(write)

    def _write(self, write):
        for change in self.cluster.write([write], self.now):
            self._controllers.observe(change)
