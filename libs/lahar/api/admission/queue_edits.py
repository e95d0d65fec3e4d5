"""The rules between queues. All the queues of an apply are judged as one edit.

Invariant: an edit answers only for the faults that it adds or makes larger. Queues that came in
past admission could otherwise never be mended one step at a time.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from itertools import count

from lahar.api.admission.queue_forest import DEEPEST, Excess, Forest
from lahar.api.admission.report import Report
from lahar.api.errors import shorten, unknown
from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.queue_paths import HIERARCHY, path_of
from lahar.api.resources import format_amount

_PARENT = "spec.parent"
_PATHS = {"guarantee": "spec.guarantee.resource"}
# Finding the nearest name takes a pass over all queues.
_MOST_HINTS = 12

_Path = tuple[str, ...]


class QueueEdit:
    def __init__(
        self, before: Mapping[str, Json], after: Mapping[str, Json], applied: Collection[str]
    ) -> None:
        self._before, self._after = Forest(before), Forest(after)
        self._applied = dict.fromkeys(name for name in applied if name != ROOT_QUEUE)
        self._hints = count()

    def check(self, name: str, report: Report) -> None:
        """Each fault is told once, by the queue whose change is most to blame."""
        self._check_place(name, report)
        self._check_path(name, report)
        for excess, is_worse in self._blamed.get(name, ()):
            (report.refuse if is_worse else report.warn)(self._where(name, excess), _told(excess))

    def _has_moved(self, name: str) -> bool:
        is_new = name not in self._before.queues
        return is_new or self._before.terms(name).parent != self._after.terms(name).parent

    def _check_place(self, name: str, report: Report) -> None:
        after, has_moved = self._after, self._has_moved(name)
        tell, line = report.refuse if has_moved else report.warn, after.line(name)
        parent, beyond = after.terms(name).parent, after.terms(line[-1]).parent
        if parent not in after.queues:
            others = sorted(after.queues.keys() - {name}) if next(self._hints) < _MOST_HINTS else ()
            tell(_PARENT, unknown("queue", parent, others))
        elif beyond in line:
            tell(_PARENT, f"makes a cycle: {' -> '.join([*line, beyond])}")
        elif has_moved:
            self._check_depth(name, len(line), report)
            self._check_first_child(parent, report)

    def _check_depth(self, name: str, depth: int, report: Report) -> None:
        rule = f"queues nest at most {DEEPEST} deep below root"
        if depth > DEEPEST:
            report.refuse(_PARENT, rule)
            return
        if name in self._before.queues and depth <= len(self._before.line(name)):
            return
        for deeper, level in enumerate(self._after.levels(name), start=depth):
            if deeper > DEEPEST:
                report.refuse(_PARENT, f"{rule}, and {level[0]!r} would be {deeper} deep")
                return

    def _check_first_child(self, parent: str, report: Report) -> None:
        if parent == ROOT_QUEUE or parent in self._before.children:
            return
        allocated = self._before.queues.get(parent, {}).get("status", {}).get("allocated") or {}
        if held := [f"{name} {amount}" for name, amount in allocated.items() if str(amount) != "0"]:
            cause = f"queue {parent!r} has running pods ({shorten(', '.join(held), 200)})"
            report.refuse(_PARENT, f"{cause}, and only a queue with none can become a parent")

    @cached_property
    def _paths(self) -> tuple[dict[_Path, str], dict[_Path, str]]:
        """A queue at each hierarchy path, and a queue below each."""
        at, below = {}, {}
        for name, queue in self._after.queues.items():
            if path := path_of(queue):
                at[path] = name
                below.update({path[:length]: name for length in range(1, len(path))})
        return at, below

    def _check_path(self, name: str, report: Report) -> None:
        if not (path := path_of(self._after.queues[name])):
            return
        at, below = self._paths
        above = (at.get(path[:length]) for length in range(1, len(path)))
        if other := below.get(path) or next(filter(None, above), None):
            is_new = path != path_of(self._before.queues.get(name, {}))
            theirs = shorten("/".join([ROOT_QUEUE, *path_of(self._after.queues[other])]))
            (report.refuse if is_new else report.warn)(
                f"metadata.annotations[{HIERARCHY}]",
                f"queue {other!r} is at {theirs!r}, and no queue's path may lie below another's",
            )

    @cached_property
    def _blamed(self) -> Mapping[str, list[tuple[Excess, bool]]]:
        """By queue: the excesses that it must answer for, and whether each has grown."""
        within: dict[str, list[str]] = defaultdict(list)
        tops: dict[str, None] = {}
        for name in self._applied:
            line = self._after.line(name)
            tops[line[-1]] = None
            for each in line:
                within[each].append(name)
        blamed = defaultdict(list)
        for excess in (each for top in tops for each in self._after.excesses_near(top).values()):
            suspects = within[excess.bound.owner]
            if excess.by:
                suspects = [each for each in self._after.line(excess.by) if each in self._applied]
            if suspects:
                was = self._before.excesses_near(excess.by or excess.bound.owner).get(
                    excess.subject
                )
                culprit = max(suspects, key=partial(self._guilt, excess))
                blamed[culprit].append((excess, not was or excess.size > was.size))
        return blamed

    def _guilt(self, excess: Excess, name: str) -> tuple[int, bool]:
        """How far its own amount has moved the wrong way, and whether the queue has moved."""
        resource, has_moved = excess.bound.resource, self._has_moved(name)
        before, after = self._before.terms(name), self._after.terms(name)
        if name == excess.bound.owner:
            was = getattr(before, excess.bound.field).get(resource, excess.asked)
            return was - excess.allowed, False
        was = 0 if has_moved else getattr(before, excess.field).get(resource, 0)
        now = getattr(after, excess.field).get(resource)
        # One that stops naming the resource lets its children's amounts through.
        return (was if now is None else now - was), has_moved

    def _where(self, name: str, excess: Excess) -> str:
        owner, bounding, resource = excess.bound
        field = bounding if name == owner else excess.field
        if resource not in getattr(self._after.terms(name), field) and self._has_moved(name):
            return _PARENT
        return f"{_PATHS.get(field, f'spec.{field}')}[{resource}]"


def _told(excess: Excess) -> str:
    owner, bounding, resource = excess.bound
    asked, allowed = (format_amount(resource, each) for each in (excess.asked, excess.allowed))
    if excess.by:
        return (
            f"the capability of queue {excess.by!r} is {resource} {asked}, and that of "
            f"queue {owner!r}, which is above it, is {allowed}"
        )
    return (
        f"the {excess.field} of the children of queue {owner!r} adds up to {resource} {asked}, "
        f"and its own {bounding} is {allowed}"
    )
