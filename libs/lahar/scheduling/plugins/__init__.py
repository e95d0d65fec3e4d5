"""Lahar's own plugins, under Volcano's names. One is imported when a config names it."""

_HERE = {
    "binpack": "binpack:Binpack",
    "capacity": "capacity:Capacity",
    "cdp": "cdp:Cooldown",
    "conformance": "conformance:Conformance",
    "drf": "drf:dominant_share",
    "gang": "gang:WholeGangs",
    "nodegroup": "nodegroup:NodeGroups",
    "nodeorder": "nodeorder:NodeOrder",
    "overcommit": "overcommit:Overcommit",
    "pdb": "pdb:DisruptionBudgets",
    "predicates": "predicates:Predicates",
    "priority": "priority:Priority",
    "proportion": "proportion:Proportion",
    "rescheduling": "rescheduling:Rescheduling",
    "resource-strategy-fit": "resource_strategy_fit:ResourceStrategyFit",
    "resourcequota": "resourcequota:NamespaceQuotas",
    "sla": "sla:Deadlines",
    "task-topology": "task_topology:TaskTopology",
    "tdm": "tdm:TimeDivision",
    "usage": "usage:Usage",
}

# The extender calls a server, so it cannot live in this pure package.
BUILT_IN = {name: f"{__name__}.{place}" for name, place in _HERE.items()} | {
    "extender": "lahar.extender.plugin:Extender"
}
