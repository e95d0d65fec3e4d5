"""gang: a PodGroup's minimum, and each of its tasks', is placed at once or not at all."""

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Rule
from lahar.scheduling.records import Gang, Need, Standing
from lahar.scheduling.state import ClusterState

_NO_PODS = [0] * len(Standing)


class WholeGangs:
    enforces = (Rule.GANG,)

    def __init__(self, arguments: Arguments) -> None:
        self.release_after = arguments.duration("gang.release-after", "5m")

    def gang_key(self, gang: Gang, state: ClusterState) -> float:
        """Gangs below their minimum come before those that only want more."""
        return 0 if gang.is_lone or self.need_of(gang).pods else 1

    def need_of(self, gang: Gang) -> Need:
        group = gang.group
        if not group:
            return Need(0)
        has_started = bool(gang.counts[Standing.PLACED] or gang.counts[Standing.SUCCEEDED])
        pods = _missing(group.min_member, gang.counts, has_started)
        by_role = [
            (role, missing)
            for role, minimum in group.role_minimums.items()
            if (missing := _missing(minimum, gang.role_counts.get(role, _NO_PODS), has_started))
        ]
        return Need(max(pods, sum([missing for _, missing in by_role])), tuple(by_role))


def _missing(minimum: int, counts: list[int], has_started: bool) -> int:
    missing = minimum - counts[Standing.PLACED] - counts[Standing.SUCCEEDED]
    unplaced = counts[Standing.WAITING] + counts[Standing.BARRED]
    # A failed member is not waited for, unless there is a pod to take its place. When all have
    # failed, their replacements are a new gang, which must not start piecemeal as they appear.
    if has_started or not unplaced:
        missing = min(missing, max(missing - counts[Standing.FAILED], unplaced))
    return max(missing, 0)
