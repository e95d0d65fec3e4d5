"""The annotations in which a PodGroup bounds how many of its pods may be down at once."""

import math
import re

from lahar.api.errors import shorten
from lahar.scheduling.extension_points import Budget
from lahar.scheduling.records import Gang, Standing

MIN_AVAILABLE = "volcano.sh/jdb-min-available"
MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"
_KEYS = (MIN_AVAILABLE, MAX_UNAVAILABLE)
_AMOUNT = re.compile(r"[0-9]{1,9}|(100|[0-9]{1,2})%")


def fault_in_budget(gang: Gang) -> str | None:
    for key in _KEYS:
        if not _AMOUNT.fullmatch(text := gang.annotations.get(key, "0")):
            given = shorten(repr(text))
            return f"the annotation {key} must be a number of pods or a percentage, not {given}"
    return None


def budget_of(gang: Gang) -> Budget | None:
    """How many more of its running pods may go. A malformed budget allows none."""
    stated = {key: gang.annotations[key] for key in _KEYS if key in gang.annotations}
    if not stated:
        return None
    name = f"the job disruption budget of {gang.key}"
    if fault_in_budget(gang):
        return Budget(name, 0)

    counts, available = gang.counts, gang.running
    if counts[Standing.LEAVING]:
        available -= sum(pod.running for pod in gang.having(Standing.LEAVING))
    size = len(gang.pods) - len(gang.ghosts)
    unfinished = size - counts[Standing.SUCCEEDED] - counts[Standing.FAILED]
    to_keep = (
        _pods_in(text, size) if key == MIN_AVAILABLE else unfinished - _pods_in(text, size)
        for key, text in stated.items()
    )
    return Budget(name, max(available - max(to_keep), 0))


def _pods_in(amount: str, size: int) -> int:
    return math.ceil(int(amount[:-1]) * size / 100) if amount.endswith("%") else int(amount)
