"""What the ledger must know of shared cards. scripts/cards.lua does the sums."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import orjson

from lahar.api.devices.cards import UNKNOWN_CARD, Inventory, Share, Shares
from lahar.api.devices.families import charge_for
from lahar.api.objects import Json
from lahar.api.plans import Placement
from lahar.api.resources import MAX_NODE_AMOUNT

Tally = dict[str, dict[str, int]]  # By card: its users, their amounts, layouts and pieces.

# Anyone may write a pod's annotations. Thousands of shares this large still add up exactly.
_LARGEST_SHARE = 2**40


def tally_of(shares: Iterable[Share]) -> Tally:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for share in shares:
        amounts = {"memory": share.memory, "cores": share.cores, "cpus": share.cpus}
        sums[_name(share.family, share.card)].update(
            {name: _within(amount, _LARGEST_SHARE) for name, amount in amounts.items()}
            | {
                "users": 1,
                "exclusive": int(share.is_exclusive),
                f"layout:{share.layout}": int(bool(share.layout)),
                f"piece:{share.piece}": int(bool(share.piece)),
            }
        )
    return {card: dict(+each) for card, each in sums.items()}


def demand_suffix(shares: Shares) -> str:
    """What shares add to their pod's demand. It is the same from a grant as from annotations."""
    amounts = {name: _within(n, 2 * MAX_NODE_AMOUNT) for name, n in charge_for(shares).items()}
    added = {"amounts": amounts, "cards": tally_of(shares)}
    return "\t" + orjson.dumps(added, option=orjson.OPT_SORT_KEYS).decode()


def deck_entry(inventory: Inventory | None, asked: Collection[str]) -> Json:
    """What the asked cards bear, and those whose layout is tied to theirs."""
    named = zip(inventory.ids, inventory.cards, strict=True) if inventory else ()
    return {
        name: {
            "slots": card.slots,
            "memory": min(card.memory, _LARGEST_SHARE),
            "cores": min(card.cores, _LARGEST_SHARE),
            "cpus": min(card.cpus, _LARGEST_SHARE),
            "is_healthy": card.is_healthy,
            "follows_node": card.follows_node,
            "unknown": _name(card.family, UNKNOWN_CARD),
        }
        for card_id, card in named
        if (name := _name(card.family, card_id)) in asked or card.follows_node
    }


def placement_entries(
    placements: Sequence[Placement], cards: Mapping[str, Inventory]
) -> Sequence[Placement | Json]:
    """The same list, unless one of them has a grant."""
    if not any(each.grant for each in placements):
        return placements
    return [_granted(each, cards) if each.grant else each for each in placements]


def _granted(placement: Placement, cards: Mapping[str, Inventory]) -> Json:
    assert placement.grant
    shares = placement.grant.shares
    return {
        "pod": placement.pod,
        "uid": placement.uid,
        "node": placement.node,
        "fallback_nodes": (),
        "suffix": demand_suffix(shares),
        "deck": deck_entry(cards.get(placement.node), tally_of(shares)),
        "annotations": orjson.dumps(dict(placement.grant.annotations)).decode(),
    }


def _name(family: str, card: str) -> str:
    return f"{family} {card}"


def _within(amount: int, most: int) -> int:
    return max(0, min(amount, most))
