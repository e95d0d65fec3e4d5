"""conformance: the cluster's own pods are never evicted."""

import math

from lahar.api.names import SYSTEM_PRIORITIES
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import Pod


class Conformance:
    def __init__(self, arguments: Arguments) -> None:
        pass

    def spared_until(self, pod: Pod) -> float:
        is_vital = pod.namespace == "kube-system" or pod.priority_class in SYSTEM_PRIORITIES
        return math.inf if is_vital else 0.0
