"""Builders of HyperNodes."""

from tests.support.objects import manifest


def named(name, kind="Node"):
    return {"type": kind, "selector": {"exactMatch": {"name": name}}}


def matching(pattern, kind="Node"):
    return {"type": kind, "selector": {"regexMatch": {"pattern": pattern}}}


def labelled(kind="Node", **selector):
    return {"type": kind, "selector": {"labelMatch": selector}}


def hypernode(name, tier, *members, **spec):
    return manifest("HyperNode", name, spec={"tier": tier, "members": list(members), **spec})


def leaf(name, *nodes, **spec):
    return hypernode(name, 1, *map(named, nodes), **spec)


def parent(name, tier, *children, **spec):
    return hypernode(name, tier, *(named(child, "HyperNode") for child in children), **spec)


def children_of(obj):
    return [member["selector"]["exactMatch"]["name"] for member in obj["spec"]["members"]]
