"""Telling the ledger what the cards of a proposal can bear."""

from collections.abc import Sequence

from lahar.api.devices.cards import Inventory
from lahar.api.holds import Hold
from lahar.api.plans import Placement, Plan
from lahar.scheduling.cards import NO_CARDS
from lahar.scheduling.nodes import NodeColumns


def with_cards(plans: list[Plan], nodes: NodeColumns) -> list[Plan]:
    """Call this before the scheduler sees another change. The ledger grants no card without it."""
    for plan in plans if nodes.cards.inventories else ():
        plan.cards = cards_for(plan.placements, nodes, plan.hold)
    return plans


def cards_for(
    placements: Sequence[Placement], nodes: NodeColumns, hold: Hold | None = None
) -> dict[str, Inventory] | None:
    granted = [each.node for each in placements if each.grant]
    claimed = [hold.seats[pod] for pod in hold.shares] if hold and hold.is_claim else []
    rows, known = nodes.rows_of({*granted, *claimed}), nodes.cards.inventories
    return {nodes.names[row]: known.get(row, NO_CARDS) for row in rows} or None
