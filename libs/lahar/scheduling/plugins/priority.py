"""priority: higher first, among gangs and among a gang's pods."""

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.state import ClusterState


class Priority:
    def __init__(self, arguments: Arguments) -> None:
        pass

    def gang_key(self, gang: Gang, state: ClusterState) -> float:
        return -gang.priority

    def pod_key(self, pod: Pod) -> float:
        return -pod.priority
