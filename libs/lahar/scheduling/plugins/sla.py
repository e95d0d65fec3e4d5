"""sla: the gang that has been promised the earliest start goes first."""

import math

from lahar.api.times import parse_timestamp
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState

_WAITING_TIME = "sla-waiting-time"


class Deadlines:
    def __init__(self, arguments: Arguments) -> None:
        # For gangs that state none. The engine holds room for a gang that has waited so long.
        self.patience = arguments.duration(_WAITING_TIME, "0") or None

    def gang_key(self, gang: Gang, state: ClusterState) -> float:
        patience = self.patience if gang.patience is None else gang.patience
        if patience is None or not gang.created:
            return math.inf
        return parse_timestamp(gang.created) + patience
