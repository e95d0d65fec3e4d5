"""The files that people write are read rightly, or refused with the place and the cause."""

import csv
import io
import json
from pathlib import Path

import orjson
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.api.admission import draft, read_resource_groups
from lahar.api.admission.agent_config import read_agent_config
from lahar.api.devices.settings import read_settings
from lahar.api.kinds import KINDS
from lahar.api.manifests import read_documents, read_manifests
from lahar.discovery.config import read_config
from lahar.display.yaml_text import as_yaml
from lahar.scheduling.config import load_agent_config, load_config
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.openb import read_trace
from lahar.simulation.snapshot_file import decode
from lahar.simulation.start import start_from
from lahar.simulation.tables import read_table
from lahar.simulation.world import World
from tests.fuzz.damage import damaged_files, misshapen, read
from tests.fuzz.oddities import TEXTS
from tests.fuzz.specimens import specimens
from tests.support.devices import GEOMETRIES, device_config

ROOT = Path(__file__).parents[2]
_SCHEDULER = """
actions: enqueue, allocate, preempt, reclaim, backfill, shuffle
configurations: [{name: allocate, arguments: {hold.per-queue: 2}}]
tiers:
- plugins:
  - {name: gang, enablePreemptable: false, arguments: {gang.release-after: 1m}}
  - {name: sla, arguments: {sla-waiting-time: 1h}}
  - {name: overcommit, arguments: {overcommit-factor: 1.5}}
  - {name: tdm, arguments: {tdm.revocable-zone.night: "22:00-6:00", tdm.evict.period: 1m}}
  - {name: usage, arguments: {usage.weight: 5, thresholds: {cpu: 80, mem: 70}}}
  - {name: nodeorder, arguments: {leastrequested.weight: 2}}
  - {name: binpack, arguments: {binpack.resources: a/b, binpack.resources.a/b: 2}}
  - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true, deviceshare.ScheduleWeight: 2}}
  - name: resource-strategy-fit
    arguments: {resources: {cpu: {type: MostAllocated, weight: 2}}}
  - name: rescheduling
    arguments:
      interval: 5m
      strategies:
      - {name: lowNodeUtilization, params: {thresholds: {cpu: 20}, targetThresholds: {cpu: 50}}}
"""
_AGENT_SCHEDULER = """
actions: allocate
tiers: [{plugins: [{name: predicates}, {name: binpack, arguments: {binpack.weight: 2}}]}]
"""
_DISCOVERY = """
networkTopologyDiscovery:
- source: label
  enabled: true
  config: {networkTopologyTypes: {hall: [{nodeLabel: a/row}, {nodeLabel: kubernetes.io/hostname}]}}
- source: ufm
  enabled: true
  interval: 10m
  credentials: {secretRef: {name: login}}
  config: {endpoint: "https://127.0.0.1:1", insecureSkipVerify: false}
- source: roce
  enabled: true
  config: {interfaces: "rdma[0-9]+", switchConfigMaps: [{name: spines}]}
"""
_COLOCATION = """
globalConfig:
  cpuThrottlingConfig: {enable: true, cpuThrottlingThreshold: 70}
  evictingConfig: {evictingCPUHighWatermark: 80, evictingCPULowWatermark: 30}
nodesConfig:
- selector: {matchLabels: {pool: a}}
  overSubscriptionConfig: {enable: true, overSubscriptionTypes: "cpu,memory"}
"""
_GROUPS = """
resourceGroups:
- resourceGroup: tools
  object: {key: annotation, value: ["example.com/team: vision"]}
  schedulerName: volcano
  labels: {pool: tools}
  tolerations: [{key: tools, operator: Exists}]
"""
_NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,64000,262144,2,T4\n"
_PODS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time
p0,1000,1024,1,500,T4|V100,0,60
"""


def _text(data):
    return data.decode(errors="replace")


def _admitted(data):
    """Whatever passes can be stored, and passes again as it is."""
    for manifest in read_manifests(data, "file"):
        checked = draft(manifest)
        if not checked.report.problems:
            assert orjson.loads(orjson.dumps(checked.object)) == checked.object
    return True


def _resumed(data):
    start = start_from(decode(data, "file"), 60)
    world = World(_CONFIG, start=start)
    world.restore(start)
    world.settle()
    return True


_CONFIG = load_config()
_SNAPSHOT = (ROOT / "tests/simulation/snapshot-v1.json").read_text()
_MANIFESTS = [yaml.safe_dump(each) for each in specimens() if each["kind"] in KINDS]
# A reader, and some valid files.
_DOCUMENTS = {
    "scheduler": (lambda data: Scheduler(load_config(data, "file")).schedule(0) == [], _SCHEDULER),
    "agent scheduler": (lambda data: load_agent_config(data, "file"), _AGENT_SCHEDULER),
    "discovery": (lambda data: read_config(data, "default"), _DISCOVERY),
    "colocation": (lambda data: read_agent_config(_text(data)), _COLOCATION),
    "resource groups": (lambda data: read_resource_groups(data, "file"), _GROUPS),
    "devices": (lambda data: read_settings(device_config(_text(data))), GEOMETRIES),
    "manifests": (_admitted, *_MANIFESTS),
    "snapshot": (_resumed, _SNAPSHOT),
}


@pytest.mark.parametrize("name", _DOCUMENTS)
def test_a_damaged_file_is_usable_or_clearly_refused(name):
    use, *samples = _DOCUMENTS[name]
    assert all(use(text.encode()) for text in samples)
    documents = [read_documents(text.encode(), "")[0] for text in samples]

    @settings(max_examples=settings().max_examples // 2)
    @given(damaged_files(*samples) | misshapen(*documents))
    def check(data):
        read(use, data)

    check()


@given(
    damaged_files(_NODES) | st.just(_NODES.encode()), damaged_files(_PODS) | st.just(_PODS.encode())
)
def test_a_damaged_trace_is_usable_or_clearly_refused(nodes, pods):
    if found := read(read_trace, (nodes, "nodes"), (pods, "pods")):
        assert all(pod.gpu_milli >= 0 and (pod.runs_for or 0) >= 0 for pod in found[0].pods)
        assert all(draft(each).kind for each in found[0].manifests())


_WORDS = st.text() | st.sampled_from([*TEXTS, "yes", "~", "1:20", "0o7", "<<", "=", "2025-01-31"])
_SCALARS = st.booleans() | st.integers(-(2**63), 2**63 - 1) | _WORDS
_JSON = st.dictionaries(
    _WORDS.filter(lambda key: len(key) < 100), _SCALARS | st.lists(_SCALARS, max_size=3), max_size=3
)


@given(
    _JSON, st.sampled_from([as_yaml, json.dumps]), st.sampled_from(["utf-8", "utf-16", "utf-32"])
)
def test_what_is_printed_is_read_again(value, printed, encoding):
    assert read_documents(printed({"a": value}).encode(encoding), "") == [{"a": value}]


@given(
    st.lists(st.tuples(st.text(',;" ab|'), st.integers(0, 10**15)), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_a_table_has_the_cells_that_were_written(rows, delimiter):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows([("name", "size"), *rows])
    table = read_table(file.getvalue().encode(), "", ["name", "size"], [])
    assert [(row.text("name"), row.whole("size")) for row in table.rows] == [
        (name.strip(), size) for name, size in rows
    ]


def test_a_misspelt_field_in_a_maps_value_is_named():
    spec = {"cpuDetail": {"0": {"core": 0, "nuna": 0, "socket": 0}}}
    report = {"apiVersion": KINDS["Numatopology"].api_version, "kind": "Numatopology", "spec": spec}
    (manifest,) = read_manifests(orjson.dumps(report | {"metadata": {"name": "a"}}), "file")
    told = " ".join(map(str, draft(manifest).report.problems))
    assert "spec.cpuDetail[0].nuna" in told and "numa" in told
