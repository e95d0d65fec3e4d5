"""Plans and verdicts, to and from the binder's messages."""

from lahar.api.plans import Conflict, Eviction, Placement, Plan, Verdict
from lahar.v1 import binder_pb2


def encode_plan(plan: Plan, message: binder_pb2.Plan) -> None:
    """Fill in a message in place, which spares protobuf a copy."""
    message.id, message.queue = plan.id, plan.queue
    message.group, message.group_uid = plan.group, plan.group_uid
    message.group_generation = plan.group_generation
    for each in plan.placements:
        message.placements.add(
            pod=each.pod, uid=each.uid, node=each.node, fallback_nodes=each.fallback_nodes
        )
    for eviction in plan.evictions:
        message.evictions.add(pod=eviction.pod, uid=eviction.uid, cause=eviction.cause)


def decode_plan(message: binder_pb2.Plan) -> Plan:
    return Plan(
        message.id,
        message.queue,
        message.group,
        message.group_uid,
        message.group_generation,
        [Placement(p.pod, p.uid, p.node, p.fallback_nodes[:]) for p in message.placements],
        [Eviction(each.pod, each.uid, each.cause) for each in message.evictions],
    )


def encode_verdict(verdict: Verdict) -> binder_pb2.Verdict:
    conflict = verdict.conflict or ""
    return binder_pb2.Verdict(conflict=conflict, subject=verdict.subject, node=verdict.node)


def decode_verdict(message: binder_pb2.Verdict) -> Verdict:
    conflict = Conflict(message.conflict) if message.conflict else None
    return Verdict(conflict, message.subject, message.node)
