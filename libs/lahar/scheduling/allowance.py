"""Bounding work that nobody waits for, without reading a clock."""

from lahar.scheduling.state import ClusterState

# A unit is about what one placed pod adds to a search. These come to a tenth of one core.
_A_SECOND, _SAVED_AT_MOST = 400_000, 4_000_000
_ANY_SEARCH = 2_000


class Allowance:
    """A search reads every placed pod, so a large cluster cannot have one at each change."""

    def __init__(self) -> None:
        self.renewed_at = -float("inf")  # From then on there is some again.

    def is_left(self, now: float) -> bool:
        return now >= self.renewed_at

    def spend(self, units: int, now: float) -> None:
        saved_from = max(self.renewed_at, now - _SAVED_AT_MOST / _A_SECOND)
        self.renewed_at = saved_from + units / _A_SECOND

    def spend_on_search(self, state: ClusterState, now: float) -> None:
        self.spend(_ANY_SEARCH + len(state.tenants()) + state.nodes.count, now)
