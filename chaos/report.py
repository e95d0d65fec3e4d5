"""What a campaign did and found, in words and a table."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter

from chaos.campaign import Outcome, Recovery

_MOST_VIOLATIONS_SHOWN = 30
_TIMES = [attrgetter(name) for name in ("to_work", "to_ready", "to_whole")]
_PASSED = "Nothing was overbooked, no job was lost, and no gang was left partial."
_SEVERAL, _ASIDE = "several at once", "none on a pod's way"


def lines(outcome: Outcome) -> Iterator[str]:
    counts = Counter(fault.action for each in outcome.recoveries for fault in each.faults)
    receipts, verdict = outcome.receipts, outcome.verdict
    yield (
        f"{counts.total()} faults in {len(outcome.recoveries)} rounds. {len(receipts.jobs):,} jobs "
        f"and {len(receipts.placed):,} agent pods were acknowledged; {verdict.bindings:,} pods "
        f"were bound and {verdict.evictions:,} evicted."
    )
    rounds: dict[str, list[Recovery]] = defaultdict(list)
    for each in outcome.recoveries:
        rounds[_row_of(each)].append(each)
    yield ""
    yield "| Fault | In all | Rounds | New work runs: median, longest | All ready | Gangs whole |"
    yield "|---|---|---|---|---|---|"
    for name in (*sorted(counts), _SEVERAL, _ASIDE):
        times = " | ".join(_spread([time_of(each) for each in rounds[name]]) for time_of in _TIMES)
        yield f"| {name} | {counts[name] or ''} | {len(rounds[name])} | {times} |"
    yield ""
    yield from outcome.violations[:_MOST_VIOLATIONS_SHOWN]
    count = len(outcome.violations)
    yield f"FAILED: {count} violations." if count else _PASSED


def _row_of(recovery: Recovery) -> str:
    if not recovery.is_on_pods_way:
        return _ASIDE
    return recovery.faults[0].action if len(recovery.faults) == 1 else _SEVERAL


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.1f} s, {max(seconds):.1f} s" if seconds else ""
