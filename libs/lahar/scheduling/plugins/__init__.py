"""Lahar's own plugins, under Volcano's names. One is imported when a config names it."""

_HERE = {
    "binpack": "binpack:Binpack",
    "capacity": "capacity:Capacity",
    "cdp": "cdp:Cooldown",
    "conformance": "conformance:Conformance",
    "deviceshare": "deviceshare:DeviceShare",
    "drf": "drf:dominant_share",
    "fragmentation": "fragmentation:Fragmentation",
    "gang": "gang:WholeGangs",
    "network-topology-aware": "network_topology:NetworkTopology",
    "nodegroup": "nodegroup:NodeGroups",
    "nodeorder": "nodeorder:NodeOrder",
    "numa-aware": "numa.plugin:NumaAware",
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
