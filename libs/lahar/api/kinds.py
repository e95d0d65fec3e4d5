"""The kinds that Lahar stores, and the names that users may call them by."""

from dataclasses import dataclass

from lahar.api.errors import LaharError, unknown
from lahar.api.objects import DEFAULT_NAMESPACE, make_key


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    api_version: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def key(self, namespace: str, name: str) -> str:
        return make_key((namespace or DEFAULT_NAMESPACE) if self.namespaced else "", name)


CONFIG_MAP = "ConfigMap"
EVENT = "Event"
JOB = "Job"
NAMESPACE = "Namespace"
NODE = "Node"
POD = "Pod"
POD_GROUP = "PodGroup"
PRIORITY_CLASS = "PriorityClass"
QUEUE = "Queue"
SECRET = "Secret"

# What others refer to comes first. Objects are listed, and written, in this order.
KINDS = {
    kind.name: kind
    for kind in (
        Kind(NAMESPACE, "v1", "namespaces", False, ("ns",)),
        Kind(PRIORITY_CLASS, "scheduling.k8s.io/v1", "priorityclasses", False, ("pc",)),
        Kind(NODE, "v1", "nodes", False, ("no",)),
        Kind(QUEUE, "scheduling.volcano.sh/v1beta1", "queues", False, ("q",)),
        Kind(CONFIG_MAP, "v1", "configmaps", True, ("cm",)),
        Kind(SECRET, "v1", "secrets", True),
        Kind(JOB, "batch.volcano.sh/v1alpha1", "jobs", True, ("vcjob", "vj")),
        Kind(POD_GROUP, "scheduling.volcano.sh/v1beta1", "podgroups", True, ("pg",)),
        Kind(POD, "v1", "pods", True, ("po",)),
        Kind(EVENT, "v1", "events", True, ("ev",)),
    )
}

_SPELLINGS = {
    f"{word}.{group}".rstrip("."): kind
    for kind in KINDS.values()
    for word in (kind.name.lower(), kind.plural, *kind.short_names)
    for group in ("", kind.group)
}


def find_kind(word: str) -> Kind:
    """The kind that kubectl would take "Job", "vcjob" or "jobs.batch.volcano.sh" to mean."""
    if kind := _SPELLINGS.get(word.lower()):
        return kind
    raise LaharError(unknown("kind", word, (kind.plural for kind in KINDS.values())))
