"""Which kinds are mirrored, and how much of each object. Secrets never are."""

from collections.abc import Callable
from dataclasses import dataclass

from lahar.api import kinds
from lahar.api.group_terms import is_for_pod_group
from lahar.api.jobs import job_of
from lahar.api.objects import Json, annotations_of, key_of
from lahar.api.sandboxes import ACCESSORY_PREFIX, RUNTIME_KINDS
from lahar.api.serving import SERVING_KINDS
from lahar.workloads.job_plugins import HOSTS_MAP_SUFFIX

_IDENTITY = ("name", "namespace", "uid", "creationTimestamp", "ownerReferences")
_BUDGET_STATUS = ("observedGeneration", "disruptionsAllowed", "desiredHealthy", "disruptedPods")
_GLOBAL = (kinds.CLUSTER, kinds.DATA_SOURCE, kinds.DATA_SOURCE_CLAIM, kinds.HYPER_JOB)
# deviceshare's ConfigMap can have any name, so its key tells it.
_DEVICE_SETTINGS = "device-config.yaml"
_DEVICE_INVENTORIES = ("mindx-dl/cluster-info-device-", "kube-system/mindx-dl-deviceinfo-")


@dataclass(frozen=True, slots=True)
class Source:
    kind: str
    # Gives what is stored of an object, whose status is apart. It may modify its argument.
    shape: Callable[[Json], Json] = lambda obj: obj
    is_wanted: Callable[[Json], bool] = lambda _: True
    is_optional: bool = False  # A cluster without its CRD counts as having none.
    is_metadata_only: bool = False
    # The only fields of its status that are read. A change of any other is not mirrored.
    status_fields: tuple[str, ...] | None = None


def _identity(obj: Json) -> Json:
    metadata = {field: obj["metadata"][field] for field in _IDENTITY if field in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}


def _owner(obj: Json) -> Json:
    """Of a pod's owner, only what it passes on to an automatic PodGroup."""
    owner = _identity(obj)
    passed_on = {key: value for key, value in annotations_of(obj).items() if is_for_pod_group(key)}
    owner["metadata"]["annotations"] = passed_on
    return owner


def _is_about_devices(config_map: Json) -> bool:
    is_inventory = key_of(config_map).startswith(_DEVICE_INVENTORIES)
    data = config_map.get("data")
    return is_inventory or (isinstance(data, dict) and _DEVICE_SETTINGS in data)


def _is_read(config_map: Json) -> bool:
    name = config_map["metadata"]["name"]
    is_lahars = name.endswith(HOSTS_MAP_SUFFIX) or name.startswith(ACCESSORY_PREFIX)
    return is_lahars or _is_about_devices(config_map)


def _config_map(obj: Json) -> Json:
    """Of someone else's ConfigMap with the name of a job's, only that the name is taken."""
    if job_of(obj):
        return obj
    return _identity(obj) | ({"data": obj.get("data") or {}} if _is_about_devices(obj) else {})


SOURCES = (
    Source(kinds.NAMESPACE),
    Source(kinds.PRIORITY_CLASS),
    Source(kinds.NODE),
    Source(kinds.NODE_SHARD),
    Source(kinds.HYPER_NODE, is_optional=True),
    Source(kinds.NUMA_TOPOLOGY, is_optional=True),
    Source(kinds.QUEUE),
    # Its `used` changes with every pod, and the scheduler adds that up from the pods themselves.
    Source(kinds.RESOURCE_QUOTA, status_fields=("hard",)),
    Source(kinds.DISRUPTION_BUDGET, status_fields=_BUDGET_STATUS),
    Source(kinds.COLOCATION_CONFIGURATION, is_optional=True),
    *(Source(kind, is_optional=True) for kind in (*_GLOBAL, *RUNTIME_KINDS, *SERVING_KINDS)),
    Source(kinds.JOB_TEMPLATE, is_optional=True),
    Source(kinds.JOB_FLOW, is_optional=True),
    Source(kinds.CRON_JOB, is_optional=True),
    Source(kinds.JOB),
    Source(kinds.COMMAND, is_optional=True),
    Source(kinds.POD_GROUP),
    Source(kinds.POD),
    Source(kinds.CONFIG_MAP, _config_map, is_wanted=_is_read),
    Source(kinds.SERVICE, _identity, is_metadata_only=True),
    Source(kinds.NETWORK_POLICY, _identity, is_metadata_only=True),
    Source(kinds.REPLICA_SET, _owner, is_metadata_only=True),
    Source(kinds.STATEFUL_SET, _owner, is_metadata_only=True),
    Source(kinds.DAEMON_SET, _owner, is_metadata_only=True),
    Source(kinds.BATCH_JOB, _owner, is_metadata_only=True),
    Source(kinds.STORAGE_CLASS),
    Source(kinds.CSI_DRIVER),
    Source(kinds.CSI_NODE),
    Source(kinds.CSI_STORAGE_CAPACITY),
    Source(kinds.VOLUME),
    Source(kinds.VOLUME_CLAIM),
)
