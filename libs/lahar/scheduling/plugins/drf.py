"""drf: the gang with the smallest share of its dominant resource goes first."""

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins.hierarchical_drf import QueueShares
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState


class DominantShare:
    def gang_key(self, gang: Gang, state: ClusterState) -> float:
        if not gang.allocated:
            return 0
        total = state.nodes.total
        return max([held / total.get(name, held) for name, held in gang.allocated.items()])


class HierarchicalShare(DominantShare, QueueShares):
    """Gangs as above, and queues by their paths."""


def dominant_share(arguments: Arguments) -> DominantShare:
    return HierarchicalShare() if arguments.hierarchy else DominantShare()
