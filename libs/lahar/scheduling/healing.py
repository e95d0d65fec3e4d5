"""Broken gangs: those that were whole, and have lost a member that they need."""

from lahar.api.plans import Eviction
from lahar.api.times import format_duration
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Need, Standing
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import plural

# How long a deleted member's room is kept for a replacement that has yet to be created.
REPLACEMENT_GRACE = 5.0


def update_health(gang: Gang, need: Need, now: float) -> None:
    group = gang.group
    if not group or not gang.counts[Standing.PLACED]:
        gang.whole_at, gang.broken_since = 0, None
    elif not need.pods:
        gang.whole_at, gang.broken_since = group.min_member, None
    # A gang that is short only because its minimum has grown is not broken.
    elif gang.whole_at < group.min_member and gang.members >= gang.whole_at:
        gang.broken_since = None
    elif gang.broken_since is None:
        gang.broken_since = now


def lay_ghosts(gang: Gang, state: ClusterState) -> None:
    while gang.ghosts:
        state.remove_pod(gang.ghosts.pop())


def release(gang: Gang, policy: Policy) -> list[Eviction]:
    """Evict what is left of a gang that could not be healed in time."""
    cause = (
        f"its gang {gang.key} has been short by {plural(policy.need_of(gang).pods, 'pod')} "
        f"for {format_duration(policy.release_after)}"
    )
    members = gang.having(Standing.PLACED)
    return [Eviction(pod.key, pod.uid, cause) for pod in members if not policy.spares(pod)]
