"""gang: a PodGroup's minimum, and its tasks' and sub-groups', is placed at once or not at all."""

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Rule
from lahar.scheduling.records import FAILED, PLACED, SUCCEEDED, Gang, Need, Standing, missing_of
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
        if not (gang.members or gang.layout):
            return group.first_need
        has_started = bool(gang.counts[PLACED] or gang.counts[SUCCEEDED])
        # A Job makes no pod in the place of a failed one that it keeps.
        has_started |= bool(group.job and gang.counts[FAILED])
        by_role = {}
        for role, minimum in group.role_minimums.items():
            if missing := missing_of(minimum, gang.role_counts.get(role, _NO_PODS), has_started):
                by_role[role] = missing
        pods = max(missing_of(group.min_member, gang.counts, has_started), sum(by_role.values()))
        if layout := gang.layout:
            pods = max(pods, layout.least_for_minimums())
            if not pods and (broken := layout.broken()):
                return Need(min(part.lacking for part in broken), is_for_a_part=True)
        return Need(pods, tuple(by_role.items()))
