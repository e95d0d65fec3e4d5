"""The member clusters. Their links tell what they see, and this wakes whom that concerns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from lahar.api.changes import Change, Write
from lahar.api.hyperjobs import READY, Wait
from lahar.api.kinds import JOB
from lahar.api.names import INVALID
from lahar.api.objects import Json, annotations_of, key_of
from lahar.api.resources import quantities_of
from lahar.api.room import Answer, Summary
from lahar.api.times import format_duration
from lahar.api.work_queue import WorkQueue
from lahar.federation.direct.member import UNREACHABLE, Copy, Member
from lahar.federation.pacing import Pacer, gist_of
from lahar.federation.placing import Market
from lahar.federation.status import condition

_BETWEEN_STATUSES = 2.0
_AFTER_A_REFUSAL = 10.0


class Members:
    def __init__(self, lost_after: float, wake: Callable[[str], None]) -> None:
        self.by_name: dict[str, Member] = {}
        self.is_stirred = False  # Whether what they could take may have changed.
        self._lost_after = lost_after
        self._wake = wake
        self._copies: dict[str, set[tuple[str, str]]] = defaultdict(set)  # By HyperJob.
        self._tenants: dict[str, Counter[str]] = defaultdict(Counter)  # Live parts, by HyperJob.
        self._work = WorkQueue[str]()
        self._pacer = Pacer(self._work)

    def observe(self, change: Change) -> None:
        member = self.by_name.get(change.key)
        if member and (change.deleted or _uid_of(change.object) != _uid_of(member.cluster)):
            self._forget_copies(self.by_name.pop(change.key))
            self._pacer.forget(change.key)
            member = None
        if member:
            self.is_stirred |= member.cluster["spec"] != change.object["spec"]
            member.cluster = change.object
            self._work.add(change.key)
            return
        if not change.deleted:
            self.by_name[change.key] = Member(change.object)
        self._note_change(change.key)

    def came_into_sight(self, member: Member, objects: Iterable[Json]) -> None:
        """With all of its parts' Jobs and PodGroups."""
        self._forget_copies(member)
        member.is_in_sight, member.is_lost = True, False
        member.trouble = member.unseen_since = member.away_since = None
        for obj in objects:
            self.saw(member, obj, deleted=False)
        self._note_change(member.name)

    def went_out_of_sight(self, member: Member, trouble: Wait, now: float) -> None:
        """Only one that cannot be reached is ever lost. One that refuses calls still runs."""
        member.unseen_since = now if member.unseen_since is None else member.unseen_since
        since = now if member.away_since is None else member.away_since
        member.away_since = since if trouble.reason == UNREACHABLE else None
        member.is_lost &= member.away_since is not None
        if member.is_in_sight or member.trouble != trouble:
            member.is_in_sight, member.trouble = False, trouble
            self._note_change(member.name)

    def saw(self, member: Member, obj: Json, *, deleted: bool) -> None:
        self._wake(hyperjob := member.see(obj, deleted=deleted))
        if obj["kind"] == JOB:
            copies = self._copies[hyperjob]
            (copies.discard if deleted else copies.add)((member.name, key_of(obj)))
            if not copies:
                del self._copies[hyperjob]
        if deleted:
            member.stock.note_news()

    def surveyed(self, member: Member, summary: Summary, answers: Sequence[Answer]) -> None:
        member.stock.take_reply(summary, answers)
        member.trouble, self.is_stirred = None, True
        self._work.add(member.name)

    def was_not_surveyed(self, member: Member, trouble: Wait) -> None:
        member.trouble, self.is_stirred = trouble, True
        self._work.add(member.name)

    def copies_of(self, hyperjob: str) -> Iterator[tuple[Member, str, Copy]]:
        """Each with its key. In a member that is out of sight, as they were last seen."""
        for name, key in sorted(self._copies.get(hyperjob, ())):
            member = self.by_name.get(name)
            if member and key in member.copies:
                yield member, key, member.copies[key]

    def count_parts(self, hyperjob: str, clusters: Iterable[str], times: int) -> None:
        for name in clusters:
            tenants = self._tenants[name]
            tenants[hyperjob] += times
            if not tenants[hyperjob]:
                del tenants[hyperjob]
            if not tenants:
                del self._tenants[name]
            self._work.add(name)

    def market(self) -> Market:
        shut = {name: why for name, each in self.by_name.items() if (why := each.why_shut)}
        stocks = {name: each.stock for name, each in self.by_name.items() if name not in shut}
        return Market(stocks, shut)

    def step(self, now: float) -> list[Write]:
        writes: list[Write] = []
        while name := self._work.pop(now):
            if not (member := self.by_name.get(name)):
                continue
            if member.away_since is not None and not member.is_lost:
                if now < (deadline := member.away_since + self._lost_after):
                    self._work.add_by(name, deadline)
                else:
                    member.is_lost = True
                    self._wake_tenants(name)
            if not member.is_awaited:
                status, stored = self._status_of(member, now), member.cluster.get("status", {})
                is_news = gist_of(status) != gist_of(stored)
                is_news |= bool(status["parts"]) != bool(stored.get("parts"))
                pause = 0 if is_news else _BETWEEN_STATUSES
                writes += self._pacer.writes(name, member.cluster, status, pause, now)
        return writes

    def next_due(self) -> float | None:
        return self._work.next_due()

    def refused(self, name: str, now: float) -> None:
        self._pacer.forget(name)
        self._work.add_by(name, now + _AFTER_A_REFUSAL)

    def _status_of(self, member: Member, now: float) -> Json:
        stored, why = member.cluster.get("status", {}), member.trouble
        if problem := annotations_of(member.cluster).get(INVALID):
            why = Wait("Invalid", problem)
        elif why and member.is_lost:
            away = format_duration(self._lost_after)
            why = Wait(
                "Lost", f"{why.message}; after {away} of that, its parts are placed elsewhere"
            )
        ready = condition(stored, READY, not why, why or Wait(READY, "its scheduler answers"), now)
        status: Json = stored | {"conditions": [ready]}
        tenants = self._tenants.get(member.name)
        status["parts"] = tenants.total() if tenants and not member.is_lost else 0
        if summary := member.stock.summary:
            status["nodes"] = summary.nodes
            status["allocatable"] = quantities_of(summary.allocatable)
            status["allocated"] = quantities_of(summary.allocated)
        return status

    def _forget_copies(self, member: Member) -> None:
        for key, copy in member.copies.items():
            self._copies[copy.hyperjob].discard((member.name, key))
            if not self._copies[copy.hyperjob]:
                del self._copies[copy.hyperjob]
            self._wake(copy.hyperjob)
        member.forget_all()

    def _note_change(self, name: str) -> None:
        self.is_stirred = True
        self._work.add(name)
        self._wake_tenants(name)

    def _wake_tenants(self, name: str) -> None:
        for hyperjob in self._tenants.get(name, ()):
            self._wake(hyperjob)
        for copy in self.by_name[name].copies.values() if name in self.by_name else ():
            self._wake(copy.hyperjob)


def _uid_of(obj: Json) -> str:
    return str(obj["metadata"]["uid"])
