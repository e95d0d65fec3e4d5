"""conformance: the cluster's own pods are never evicted."""

from lahar.api.names import SYSTEM_PRIORITIES
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import Pod


class Conformance:
    def __init__(self, arguments: Arguments) -> None:
        pass

    def spares(self, pod: Pod) -> bool:
        return pod.namespace == "kube-system" or pod.priority_class in SYSTEM_PRIORITIES
