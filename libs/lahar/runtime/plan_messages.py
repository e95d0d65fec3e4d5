"""Plans and verdicts, to and from the binder's messages."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from lahar.api.devices.cards import Grant, Inventory
from lahar.api.errors import LaharError
from lahar.api.holds import Hold
from lahar.api.plans import Conflict, Eviction, NewPods, Placement, Plan, Verdict
from lahar.v1 import binder_pb2

T = TypeVar("T")

_HOLD = TypeAdapter(Hold)
_GRANT = TypeAdapter(Grant)
_CARDS: TypeAdapter[Mapping[str, Inventory]] = TypeAdapter(Mapping[str, Inventory])


def encode_plan(plan: Plan, message: binder_pb2.Plan) -> None:
    """Fill in a message in place, which spares protobuf a copy."""
    message.id, message.queue = plan.id, plan.queue
    message.group, message.group_uid = plan.group, plan.group_uid
    message.group_generation = plan.group_generation
    _encode_placements(plan.placements, message)
    for eviction in plan.evictions:
        message.evictions.add(pod=eviction.pod, uid=eviction.uid, cause=eviction.cause)
    if plan.holder:
        message.holder = plan.holder
    if plan.hold:
        message.hold = orjson.dumps(plan.hold)
    if plan.passes:
        message.passes.extend(plan.passes)
    if plan.cards:
        message.cards = _CARDS.dump_json(plan.cards)


def decode_plan(message: binder_pb2.Plan) -> Plan:
    return Plan(
        message.id,
        message.queue,
        message.group,
        message.group_uid,
        message.group_generation,
        _decode_placements(message),
        [Eviction(each.pod, each.uid, each.cause) for each in message.evictions],
        message.holder,
        _decode(_HOLD, message.hold, f"the hold of the plan {message.id}")
        if message.hold
        else None,
        message.passes[:],
        _decode_cards(message),
    )


def _decode_cards(message: binder_pb2.Plan | binder_pb2.NewPods) -> Mapping[str, Inventory] | None:
    return _decode(_CARDS, message.cards, "a proposal's cards") if message.cards else None


def _decode(adapter: TypeAdapter[T], text: bytes, what: str) -> T:
    try:
        return adapter.validate_json(text, strict=True, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise LaharError(f"{what} cannot be read: {fault}") from None


def encode_new_pods(pods: NewPods, message: binder_pb2.NewPods) -> None:
    message.queue, message.template = pods.queue, pods.template
    message.place_by.extend(pods.place_by)
    _encode_placements(pods.placements, message)
    if pods.cards:
        message.cards = _CARDS.dump_json(pods.cards)


def decode_new_pods(message: binder_pb2.NewPods) -> NewPods:
    return NewPods(
        message.queue,
        message.template,
        _decode_placements(message),
        message.place_by[:],
        _decode_cards(message),
    )


def _encode_placements(
    placements: Sequence[Placement], message: binder_pb2.Plan | binder_pb2.NewPods
) -> None:
    add = message.placements.add
    for each in placements:
        added = add(pod=each.pod, uid=each.uid, node=each.node, fallback_nodes=each.fallback_nodes)
        if each.grant:
            added.grant = _GRANT.dump_json(each.grant)


def _decode_placements(message: binder_pb2.Plan | binder_pb2.NewPods) -> list[Placement]:
    return [
        Placement(p.pod, p.uid, p.node, (), _decode(_GRANT, p.grant, f"the grant of {p.pod}"))
        if p.grant
        else Placement(p.pod, p.uid, p.node, p.fallback_nodes[:])
        for p in message.placements
    ]


def encode_verdict(verdict: Verdict) -> binder_pb2.Verdict:
    conflict = verdict.conflict or ""
    return binder_pb2.Verdict(conflict=conflict, subject=verdict.subject, node=verdict.node)


def decode_verdict(message: binder_pb2.Verdict) -> Verdict:
    conflict = Conflict(message.conflict) if message.conflict else None
    return Verdict(conflict, message.subject, message.node)
