"""The annotations that say how long work runs and waits, and whether it may be evicted."""

from collections.abc import Mapping

from lahar.api.names import PREEMPTABLE, RUNNING_ESTIMATE, SLA_WAITING_TIMES

COOLDOWN_TIME = "volcano.sh/cooldown-time"
# These speak for a whole gang, so they are read from a PodGroup or a lone pod.
GANG_TIMES = (RUNNING_ESTIMATE, *SLA_WAITING_TIMES)

_TERMS = (*GANG_TIMES, COOLDOWN_TIME, PREEMPTABLE)


def is_for_pod_group(annotation: str) -> bool:
    """Whether an automatic PodGroup takes it from its pod or its owner."""
    return "volcano.sh/" in annotation or annotation in GANG_TIMES


def has_terms_of(source: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
    return all(source.get(key) == annotations.get(key) for key in _TERMS)


def with_terms_of(source: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """A PodGroup's terms follow what it was made for. Its other annotations may be anyone's."""
    others = {key: value for key, value in annotations.items() if key not in _TERMS}
    return others | {key: source[key] for key in _TERMS if key in source}
