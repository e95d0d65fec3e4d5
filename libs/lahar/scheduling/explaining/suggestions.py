"""The smallest changes that would start a gang now, with no eviction."""

from collections.abc import Callable, Iterator, Sequence

from lahar.api.explanations import FewerPods, MoreNodes, MoreQuota, SmallerPods, Suggestion
from lahar.scheduling.explaining.inquiry import Inquiry
from lahar.scheduling.explaining.knobs import (
    Knob,
    minimum_knobs,
    node_knobs,
    quota_knobs,
    size_knobs,
)
from lahar.scheduling.explaining.limits import Breach
from lahar.scheduling.explaining.line import Line
from lahar.scheduling.explaining.what_if import Setting, TooCostlyError, WhatIf

_MOST_COMBINATIONS = 2


def suggest(
    inquiry: Inquiry, breaches: Sequence[Breach], line: Line
) -> tuple[tuple[Suggestion, ...], str]:
    """And why some changes were not tried, if so."""
    found, untried = [], ""
    with WhatIf(inquiry) as what_if:
        try:
            for setting in _settings(inquiry, breaches, what_if):
                found.append(setting)
        except TooCostlyError:
            untried = "more trials would take the scheduler too long"
    return tuple(_described(setting, line) for setting in found), untried


def _settings(inquiry: Inquiry, breaches: Sequence[Breach], what_if: WhatIf) -> Iterator[Setting]:
    is_capped = any(each.limit.of for each in breaches)
    for_a_share = any(not each.limit.of for each in breaches)
    quota = list(quota_knobs(inquiry, breaches))
    nodes = list(node_knobs(inquiry, what_if.nodes, for_a_share=for_a_share))
    fewer = list(minimum_knobs(inquiry, what_if.gang))
    smaller = list(size_knobs(inquiry, what_if.gang))

    has_single = False
    for knobs in (quota, [] if is_capped else nodes, fewer, smaller):
        if knobs and (setting := _least(knobs, what_if)):
            has_single = True
            yield setting
    combinations = (
        *((nodes, quota), (smaller, fewer), (smaller, quota), (fewer, quota)),
        *((smaller, nodes), (fewer, nodes), (smaller, nodes, quota)),
    )
    found: list[Setting] = []
    for kinds in () if has_single else filter(all, combinations):
        setting = _least([knob for knobs in kinds for knob in knobs], what_if)
        if setting and setting not in found:
            yield setting
            found.append(setting)
            if len(found) == _MOST_COMBINATIONS:
                return


def _least(knobs: Sequence[Knob], what_if: WhatIf) -> Setting | None:
    """Counting finds the likely answer. Trials have the last word, both on it and on one less."""
    likely, utmost = ({knob: knob.reach[which] for knob in knobs} for which in (0, 1))
    for bound in (likely, utmost) if likely != utmost else (likely,):
        if what_if.might_start(bound):
            for start in (_lowered(bound, what_if.might_start), bound):
                if what_if.starts(start):
                    return {k: n for k, n in _lowered(start, what_if.starts).items() if n}
    return None


def _lowered(start: Setting, passes: Callable[[Setting], bool]) -> Setting:
    """Until no knob can go back a step. The first ones go back furthest."""
    setting, unsettled = dict(start), list(start)
    while unsettled:
        knob = unsettled.pop(0)
        if (steps := _fewest_steps(setting, knob, passes)) < setting[knob]:
            setting[knob] = steps
            # Packing is greedy, so with this one turned back, another may be able to follow.
            unsettled += (each for each in setting if each is not knob and each not in unsettled)
    return setting


def _fewest_steps(setting: Setting, knob: Knob, passes: Callable[[Setting], bool]) -> int:
    def passes_at(steps: int) -> bool:
        return passes({**setting, knob: steps})

    if not setting[knob] or not passes_at(setting[knob] - 1):
        return setting[knob]
    failing, passing = 0, setting[knob] - 1
    # With no knob turned, the gang is known to wait.
    if passing and sum(map(bool, setting.values())) > 1 and passes_at(0):
        return 0
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes_at(middle) else (middle, passing)
    return passing


def _described(setting: Setting, line: Line) -> Suggestion:
    parts = [knob.describe(steps) for knob, steps in setting.items()]
    return Suggestion(
        tuple(part for part in parts if isinstance(part, MoreQuota)),
        tuple(part for part in parts if isinstance(part, MoreNodes)),
        tuple(part for part in parts if isinstance(part, FewerPods)),
        tuple(part for part in parts if isinstance(part, SmallerPods)),
        rivals=len(set().union(*(knob.rivals(line) for knob in setting))),
    )
