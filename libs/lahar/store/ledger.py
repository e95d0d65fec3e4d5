"""Committing plans to the ledger. Only the binder does this."""

import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import lru_cache
from typing import Any, Literal

import orjson

from lahar.api import transitions
from lahar.api.errors import LaharError
from lahar.api.objects import Json
from lahar.api.plans import RESERVATION_SECONDS, Conflict, Eviction, NewPods, Plan, Verdict
from lahar.store.accounts import ledger_entry
from lahar.store.cards import placement_entries
from lahar.store.connection import Store
from lahar.store.errors import UnavailableError
from lahar.store.holds import check_hold, hold_entry
from lahar.store.leases import Fence
from lahar.store.mirror import check_answer
from lahar.store.records import NEW_POD_STATUS
from lahar.store.snapshot import Snapshot

# Lua can pass about 8,000 values to a call, and a log entry takes two for each pod.
PODS_PER_SCRIPT = 512
ABANDONED_AFTER = 120.0


class Ledger:
    def __init__(
        self,
        store: Store,
        pods_per_script: int = PODS_PER_SCRIPT,
        reservation_seconds: float = RESERVATION_SECONDS,
    ) -> None:
        self._reservation_seconds = reservation_seconds
        self._store = store
        self._chunk = pods_per_script

    async def commit(
        self, fence: Fence, seen_revision: int, plans: Sequence[Plan]
    ) -> tuple[list[Verdict], int]:
        """Commit each plan whole or not at all. Returns the verdicts and the store's revision.

        The plans must have been made in this order, from the store as it was at `seen_revision`.
        """
        for plan in plans:
            if plan.holder or plan.hold:
                check_hold(plan)
        verdicts: list[Verdict] = []
        revision = seen_revision
        diverged = False
        refused_groups: set[str] = set()
        for batch in self._batches(plans):
            proposal = asdict(fence) | {
                "revision": seen_revision,
                "proposal": plans[0].id,
                "diverged": diverged,
                "refused_groups": {p.group: True for p in batch if p.group in refused_groups},
            }
            if _pods_in(batch[0]) > self._chunk:
                revision, answers = await self._commit_in_stages(proposal, batch[0])
            else:
                revision, answers = await self._commit_at_once(proposal, batch)
            verdicts += answers
            diverged = diverged or any(map(_differs_from, batch, answers))
            refused_groups.update(
                p.group for p, v in zip(batch, answers, strict=True) if v.conflict
            )
        return verdicts, revision

    async def create(
        self, fence: Fence, seen_revision: int, pods: Sequence[NewPods]
    ) -> tuple[list[Verdict], int]:
        """As `commit`, with one verdict for each pod. In a mirror they become reservations."""
        placements = [each for like in pods for each in like.placements]
        if not 0 < len(placements) <= self._chunk:
            raise LaharError(f"one call creates 1 to {self._chunk} pods, not {len(placements)}")
        self._store.note_agent_pods()
        now, entries, bodies = time.time(), [], []
        for like in pods:
            template, demand = _read_template(like.template)
            entries.append(
                {
                    "queue": like.queue,
                    "demand": demand,
                    "placements": placement_entries(like.placements, like.cards or {}),
                    "place_by": like.place_by,
                }
            )
            pod = transitions.created(template, "", now)
            del pod["status"]
            metadata = pod["metadata"]
            for each in like.placements:
                metadata["name"], metadata["uid"] = each.pod.rpartition("/")[2], each.uid
                bodies.append(orjson.dumps(pod))
        request = {
            "epoch": fence.epoch,
            "lease": fence.lease,
            "token": fence.token,
            "revision": seen_revision,
            "proposal": placements[0].uid,
            "pods": entries,
            "status": NEW_POD_STATUS.decode(),
            "reserve_ms": round(1000 * self._reservation_seconds),
        }
        revision, answers = await self._decide("create", request, *bodies)
        return [
            Verdict(Conflict(conflict.decode()), word.decode())
            if conflict
            else Verdict(None, "", word.decode())
            for conflict, word in zip(answers[::2], answers[1::2], strict=True)
        ], revision

    async def release(self, pod: str, uid: str) -> None:
        """Give back the room of a reservation whose pod is certain not to be created."""
        request = {"step": "release", "pod": pod, "uid": uid}
        check_answer(await self._store.run_script("mirror", request))

    async def lapse_reservations(self) -> None:
        """Give back the room of those whose pods have not come in time."""
        request, answer = {"step": "lapse", "count": self._chunk}, b"more"
        while self._store.is_mirror and answer == b"more":
            check_answer(answer := await self._store.run_script("mirror", request))

    async def settle_stages(self, abandoned_after: float = ABANDONED_AFTER) -> None:
        """Finish what a dead binder left: bind its committed stages, and drop its old open ones."""
        await Snapshot(self._store).revision()  # Raises if the store has been replaced.
        for stage in await self._store.call("HKEYS", self._store.key("ledger", "stages")):
            await self._settle({"stage": stage.decode()}, abandoned_after)

    async def evictions(self, pods: Sequence[str] | None = None) -> AsyncIterator[list[Eviction]]:
        """The committed evictions, of these pods or of all, that still hold their room.

        They come some at a time.
        """
        async for intents in self._all_intents() if pods is None else self._intents_of(pods):
            if found := [Eviction(**orjson.loads(intent)) for intent in intents if intent]:
                yield found

    async def count(self, what: Literal["evictions", "holds"]) -> int:
        return int(await self._store.call("HLEN", self._store.key("ledger", what)))

    async def abandon(self, fence: Fence, pod: str, version: str) -> None:
        """Give up a pod's Binding. Its room is free once the pod has moved past that version."""
        request = asdict(fence) | {"step": "abandon", "pod": pod, "source": version}
        check_answer(await self._store.run_script("mirror", request))

    async def _all_intents(self) -> AsyncIterator[list[bytes | None]]:
        key, cursor = self._store.key("ledger", "evictions"), b"0"
        while True:
            cursor, found = await self._store.call("HSCAN", key, cursor, "COUNT", self._chunk)
            yield found[1::2]
            if cursor == b"0":
                return

    async def _intents_of(self, pods: Sequence[str]) -> AsyncIterator[list[bytes | None]]:
        key = self._store.key("ledger", "evictions")
        for start in range(0, len(pods), self._chunk):
            yield await self._store.call("HMGET", key, *pods[start : start + self._chunk])

    async def _decide(self, script: str, request: Json, *texts: bytes) -> Any:
        if answer := await self._store.run_script(script, request, *texts):
            return answer
        raise UnavailableError("kube-sync does not vouch for the mirror, so nothing is committed")

    def _batches(self, plans: Sequence[Plan]) -> Iterator[list[Plan]]:
        """Runs of plans small enough for one script. A larger plan stands alone."""
        batch: list[Plan] = []
        size, most = 0, self._store.items_per_script(self._chunk)
        for plan in plans:
            items = _pods_in(plan) + (len(plan.hold.room) if plan.hold else 0)
            if batch and size + items > most:
                yield batch
                batch, size = [], 0
            batch.append(plan)
            size += items
        if batch:
            yield batch

    async def _commit_at_once(self, proposal: Json, plans: list[Plan]) -> tuple[int, list[Verdict]]:
        request = proposal | {"plans": [*map(_entry_of, plans)], "holds": _holds_in(plans)}
        revision, answers = await self._decide("commit", request)
        return revision, [_verdict(*map(bytes.decode, answer)) for answer in answers]

    async def _commit_in_stages(self, proposal: Json, plan: Plan) -> tuple[int, list[Verdict]]:
        heading = replace(plan, placements=(), evictions=(), hold=None, cards=None)
        is_claim = bool(plan.hold and plan.hold.is_claim)
        stage = proposal | {"stage": uuid.uuid4().hex, "plan": heading, "is_claim": is_claim}
        for step in self._steps(plan):
            _, answer, subject = await self._decide("stage", stage | step)
            if answer:
                break
        if answer == b"repeated":
            # The attempt that committed it may have died since.
            await self.settle_stages()
            answer = b""
        revision = await self._settle(stage, abandoned_after=0)
        return revision, [_verdict(answer.decode(), subject.decode())]

    def _steps(self, plan: Plan) -> Iterator[Json]:
        yield {"step": "open"}
        placements = placement_entries(plan.placements, plan.cards or {})
        for field, items in (("placements", placements), ("evictions", plan.evictions)):
            for start in range(0, len(items), self._chunk):
                yield {"step": "add", field: items[start : start + self._chunk]}
        yield {"step": "commit", "holds": _holds_in([plan])}

    async def _settle(self, stage: Json, abandoned_after: float) -> int:
        step = {"step": "settle", "count": self._chunk, "spare_ms": 1000 * abandoned_after}
        answer, revision = b"more", 0
        while answer == b"more":
            revision, answer, _ = await self._store.run_script("stage", stage | step)
        return revision


@lru_cache(maxsize=32)
def _read_template(text: bytes) -> tuple[Json, str]:
    """The pod, and its demand."""
    try:
        pod = orjson.loads(text)
        return pod, (ledger_entry(pod) or {})["demand"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LaharError(f"a template is not an admitted pod: {error!r}") from None


def _pods_in(plan: Plan) -> int:
    return max(1, len(plan.placements) + len(plan.evictions))


def _entry_of(plan: Plan) -> Plan | Json:
    """Its hold goes apart. Most plans go just as they are."""
    placements = placement_entries(plan.placements, plan.cards or {})
    if placements is plan.placements and not (plan.hold or plan.cards):
        return plan
    whole = {each.name: getattr(plan, each.name) for each in fields(plan)}
    return whole | {"placements": placements, "hold": None, "cards": None}


def _holds_in(plans: Sequence[Plan]) -> Json:
    return {plan.id: hold_entry(plan.hold, plan.cards or {}) for plan in plans if plan.hold}


def _verdict(conflict: str, subject: str, node: str = "") -> Verdict:
    return Verdict(Conflict(conflict) if conflict else None, subject, node)


def _differs_from(plan: Plan, verdict: Verdict) -> bool:
    return bool(verdict.conflict or (verdict.node and verdict.node != plan.placements[0].node))
