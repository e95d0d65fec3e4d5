"""Alibaba's openb GPU trace, as Node and Pod manifests."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from lahar.api import names
from lahar.api.affinity import REQUIRED
from lahar.api.devices.registers import HAMI_CORE, MOST_CARDS, VGPU_REGISTER
from lahar.api.devices.sums import VGPU_MEMORY, VGPU_NUMBER
from lahar.api.errors import LaharError
from lahar.api.kinds import NODE, POD
from lahar.api.manifests import Manifest
from lahar.api.objects import Json
from lahar.api.resources import CPU, MEMORY, PODS
from lahar.simulation.tables import Row, read_table

_MODEL_LABEL = "nvidia.com/gpu.product"
_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")
_OTHER_POD_COLUMNS = ("gpu_milli", "gpu_spec", "creation_time", "deletion_time")
_UNUSED_POD_COLUMNS = ("qos", "pod_phase", "scheduled_time")
_WHOLE_CARD = 1000  # Also a card's memory, so that a pod's share is its vgpu-memory.
_MOST_PODS = 1000  # On a node, and on a card. The trace knows no such limit.
_MOST_FILLED_PODS = 1_000_000


@dataclass(frozen=True, slots=True)
class TracePod:
    name: str
    source: str
    spec: Json
    gpu_milli: int  # Over all of its cards.
    arrives: int
    runs_for: int | None


@dataclass(frozen=True, slots=True)
class Trace:
    nodes: list[Manifest]
    pods: list[TracePod]
    gpu_milli: int  # What the nodes have.

    def manifests(self) -> list[Manifest]:
        return self.nodes + [_pod_manifest(pod) for pod in self.pods]

    def filled(self, ratio: float, seed: int) -> "Trace":
        """The packing protocol: shuffled pods that ask for `ratio` of the GPUs, and never leave."""
        if not self.gpu_milli or not any(pod.gpu_milli for pod in self.pods):
            raise LaharError("--fill needs nodes that have GPUs, and pods that ask for them")
        chance, target = random.Random(seed), ratio * self.gpu_milli
        pods = chance.sample(self.pods, len(self.pods))
        demand = sum(pod.gpu_milli for pod in pods)
        if demand * _MOST_FILLED_PODS < target * len(pods):
            raise LaharError(f"--fill {ratio:g} would take more than {_MOST_FILLED_PODS:,} pods")
        if demand <= target:
            while demand + (copy := chance.choice(self.pods)).gpu_milli <= target:
                pods.append(
                    replace(copy, name=f"{copy.name}-copy-{len(pods) - len(self.pods) + 1}")
                )
                demand += copy.gpu_milli
        while demand > target:
            demand -= pods.pop().gpu_milli
        in_turn = [replace(pod, arrives=turn, runs_for=None) for turn, pod in enumerate(pods)]
        return replace(self, pods=in_turn)

    def gpu_allocation_percent(self, running: Collection[str]) -> float:
        used = sum(pod.gpu_milli for pod in self.pods if pod.name in running)
        return round(100 * used / max(self.gpu_milli, 1), 2)


def read_trace(nodes: tuple[bytes, str], pods: tuple[bytes, str]) -> tuple[Trace, list[str]]:
    """Takes each file's content and name. Returns warnings too."""
    node_table = read_table(*nodes, _NODE_COLUMNS, ("model",))
    pod_table = read_table(*pods, _POD_COLUMNS, _OTHER_POD_COLUMNS + _UNUSED_POD_COLUMNS)
    manifests = [Manifest(_node(row), row.source) for row in node_table.rows]
    cards = sum(row.whole("gpu") for row in node_table.rows)
    trace = Trace(manifests, [_pod(row) for row in pod_table.rows], cards * _WHOLE_CARD)
    return trace, node_table.warnings + pod_table.warnings


def _amounts(row: Row) -> dict[str, str]:
    return {CPU: f"{row.whole('cpu_milli')}m", MEMORY: f"{row.whole('memory_mib')}Mi"}


def _node(row: Row) -> Json:
    labels = {names.HOSTNAME: row.filled("sn")}
    if model := row.text("model"):
        labels[_MODEL_LABEL] = model
    metadata: Json = {"name": row.text("sn"), "labels": labels}
    amounts = _amounts(row) | {PODS: str(_MOST_PODS)}
    if (cards := row.whole("gpu")) > MOST_CARDS:
        raise row.error("gpu", f"a node can have at most {MOST_CARDS} cards")
    if cards:
        card = f"{_MOST_PODS},{_WHOLE_CARD},NVIDIA,true,{HAMI_CORE}:"
        register = "".join(f"GPU-{index},{card}" for index in range(cards))
        metadata["annotations"] = {VGPU_REGISTER: register}
    return {
        "apiVersion": "v1",
        "kind": NODE,
        "metadata": metadata,
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def _pod(row: Row) -> TracePod:
    cards, share = row.whole("num_gpu"), row.whole("gpu_milli", _WHOLE_CARD)
    if share > _WHOLE_CARD:
        raise row.error("gpu_milli", f"is a share of one card, so at most {_WHOLE_CARD}")
    if cards and not share:
        raise row.error("gpu_milli", "is 0, though num_gpu asks for a card")
    resources = {"requests": _amounts(row)}
    if cards:
        resources["limits"] = {VGPU_NUMBER: str(cards), VGPU_MEMORY: str(share)}
    container = {"name": "main", "resources": resources}
    spec: Json = {"restartPolicy": "Never", "containers": [container]}
    if models := row.text("gpu_spec"):
        spec["affinity"] = _on_models(models.split("|"))
    arrives, runs_for = row.whole("creation_time", 0), None
    if row.text("deletion_time") and (runs_for := row.whole("deletion_time") - arrives) < 0:
        raise row.error("deletion_time", "is before creation_time")
    return TracePod(row.filled("name"), row.source, spec, cards * share, arrives, runs_for)


def _on_models(models: Sequence[str]) -> Json:
    allowed = {"key": _MODEL_LABEL, "operator": "In", "values": sorted(set(models))}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [allowed]}]}}}


def _pod_manifest(pod: TracePod) -> Manifest:
    annotations = {names.ARRIVE_AFTER: f"{pod.arrives}s"}
    if pod.runs_for is not None:
        annotations[names.RUN_FOR] = f"{pod.runs_for}s"
    metadata = {"name": pod.name, "annotations": annotations}
    obj = {"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": pod.spec}
    return Manifest(obj, pod.source)
