"""Plans that give out vGPU shares, as a scheduler would have made them."""

from dataclasses import replace

from lahar.api.devices.cards import Grant, Share
from lahar.api.devices.families import inventory_of
from lahar.api.devices.registers import VGPU
from lahar.api.devices.vgpu import VgpuAsk


def share(card, memory, **fields):
    return Share(VGPU, card, 0, memory, **fields)


def grant(node, *shares):
    return Grant(shares, VgpuAsk(()).annotations(shares, node, 0.0))


async def cards_in(site):
    return {each["metadata"]["name"]: inventory_of(each) for each in await site.all("Node")}


async def granting(site, **shares):
    """By pod: its one share. A card's id begins with its node's name."""
    plan = await site.plan(**{name: each.card.split("-")[0] for name, each in shares.items()})
    for placement, each in zip(plan.placements, shares.values(), strict=True):
        placement.fallback_nodes, placement.grant = (), grant(placement.node, each)
    return replace(plan, cards=await cards_in(site))
