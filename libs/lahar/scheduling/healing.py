"""Broken gangs: those that were whole, and have lost a member that they need."""

from collections.abc import Iterator
from contextlib import contextmanager

from lahar.api.plans import Eviction
from lahar.api.times import format_duration
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Standing
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import plural

# How long a deleted member's room is kept for a replacement that has yet to be created.
REPLACEMENT_GRACE = 5.0
_MEMBERS = (Standing.PLACED, Standing.SUCCEEDED, Standing.FAILED)


def update_health(gang: Gang, now: float) -> None:
    group = gang.group
    if not group or not gang.counts[Standing.PLACED]:
        gang.whole_at, gang.broken_since = 0, None
    elif (strength := _strength(gang)) == group.min_member:
        gang.whole_at, gang.broken_since = strength, None
    elif strength >= gang.whole_at:
        gang.broken_since = None
    elif gang.broken_since is None:
        gang.broken_since = now


@contextmanager
def harmless_change(gang: Gang) -> Iterator[None]:
    """For what may leave a gang short without breaking it: a new minimum, or tidying up."""
    lost = max(gang.whole_at - _strength(gang), 0)
    yield
    gang.whole_at = min(gang.whole_at, _strength(gang) + lost)


def _strength(gang: Gang) -> int:
    """How much of its minimum the gang's members make up."""
    if not (group := gang.group):
        return 0
    short_in_roles = 0
    for role, minimum in group.role_minimums.items():
        counts = gang.role_counts.get(role)
        short_in_roles += max(minimum - (sum([counts[s] for s in _MEMBERS]) if counts else 0), 0)
    return min(gang.members, group.min_member - short_in_roles)


def lay_ghosts(gang: Gang, state: ClusterState) -> None:
    gang.ghosts_until = None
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
