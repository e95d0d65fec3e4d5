"""Volcano's scheduler config file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from typing import Any

from lahar.api.errors import InvalidError, Problem, unknown
from lahar.api.manifests import read_documents
from lahar.api.objects import Json
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins import BUILT_IN

ENQUEUE, ALLOCATE, BACKFILL = ACTIONS = ("enqueue", "allocate", "backfill")
PLUGIN_ENTRY_POINTS = "lahar.plugins"

DEFAULT_CONFIG = b"""
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins:
    [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder},
     {name: binpack}]
"""

_SWITCHES = (
    *("enableJobOrder", "enableJobReady", "enableJobPipelined", "enableJobEnqueued"),
    *("enableJobStarving", "enableTaskOrder", "enableQueueOrder", "enablePreemptable"),
    *("enableReclaimable", "enablePreemptive", "enablePredicate", "enableBestNode"),
    *("enableNodeOrder", "enableTargetJob", "enableReservedNodes", "enableHierarchy"),
    *("enabledVictim", "enabledOverused", "enabledAllocatable", "enabledHyperNodeOrder"),
    *("enabledHyperNodeGradient", "enabledSubJobReady", "enabledSubJobPipelined"),
    "enabledSubJobOrder",
)
# Volcano has these. Running without one that a config names would not be what the config says.
_UNSUPPORTED = {
    "action": ("preempt", "reclaim", "shuffle"),
    "plugin": (
        *("capacity", "cdp", "deviceshare", "extender", "network-topology-aware", "nodegroup"),
        *("numa-aware", "pdb", "rescheduling", "resource-strategy-fit", "resourcequota", "sla"),
        *("task-topology", "tdm", "usage"),
    ),
}


@dataclass(frozen=True, slots=True)
class PluginConfig:
    name: str
    factory: Any
    arguments: Json
    switched_off: frozenset[str]

    def build(self) -> object:
        return self.factory(Arguments(self.arguments, self.name))


@dataclass(frozen=True, slots=True)
class SchedulerConfig:
    """A config that is known to be valid. The plugins of all tiers are in one list, in order."""

    actions: tuple[str, ...]
    plugins: tuple[PluginConfig, ...]
    warnings: tuple[str, ...]


def load_config(
    data: bytes = DEFAULT_CONFIG, source: str = "the default config"
) -> SchedulerConfig:
    """Raises InvalidError, with every problem that the file has."""
    documents = read_documents(data, source)
    reader = _Reader()
    if len(documents) != 1:
        reader.problems.append(Problem("", f"has {len(documents)} documents, and a config is one"))
        actions, plugins = (), ()
    else:
        actions, plugins = reader.read(documents[0])
    if reader.problems:
        raise InvalidError(replace(problem, source=source) for problem in reader.problems)
    warnings = tuple(str(replace(warning, source=source)) for warning in reader.warnings)
    return SchedulerConfig(actions, plugins, warnings)


@dataclass(slots=True)
class _Reader:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def read(self, document: object) -> tuple[Any, Any]:
        top = self._fields(document, "", ("actions", "tiers", "configurations", "metrics"))
        if top.get("metrics"):
            self.warnings.append(Problem("metrics", "has no effect: no plugin here reads usage"))
        for path, item in self._items(top.get("configurations"), "configurations"):
            self._read_action_arguments(item, path)
        plugins: dict[str, PluginConfig] = {}
        for tier_path, tier in self._items(top.get("tiers"), "tiers"):
            listed = self._fields(tier, tier_path, ("plugins",)).get("plugins")
            for path, item in self._items(listed, f"{tier_path}.plugins"):
                if plugin := self._read_plugin(item, path):
                    if plugin.name in plugins:
                        self.problems.append(Problem(path, f"{plugin.name} is listed twice"))
                    plugins[plugin.name] = plugin
        return self._read_actions(top.get("actions")), tuple(plugins.values())

    def _read_actions(self, text: object) -> tuple[str, ...]:
        if not isinstance(text, str) or not text.strip(", "):
            self.problems.append(
                Problem("actions", f"must be text, such as {', '.join(ACTIONS)!r}")
            )
            return ()
        actions = tuple(filter(None, map(str.strip, text.split(","))))
        for action in actions:
            self._is_available("action", action, ACTIONS, "actions")
        return actions

    def _read_action_arguments(self, item: object, path: str) -> None:
        fields = self._fields(item, path, ("name", "arguments"))
        if self._is_available("action", fields.get("name"), ACTIONS, f"{path}.name"):
            arguments = self._arguments(fields, path)
            why = "filter results are always kept for each shape"
            arguments.no_effect("predicateErrorCacheEnable", why, unless=True)
            self._check(arguments)

    def _read_plugin(self, item: object, path: str) -> PluginConfig | None:
        fields = self._fields(item, path, ("name", "arguments", *_SWITCHES))
        switches = {name: value for name, value in fields.items() if name in _SWITCHES}
        for switch, value in switches.items():
            if not isinstance(value, bool):
                self.problems.append(Problem(f"{path}.{switch}", "must be true or false"))
        if switches.get("enableHierarchy"):
            self.problems.append(Problem(f"{path}.enableHierarchy", "is not supported by Lahar"))

        name = fields.get("name", "")
        installed = entry_points(group=PLUGIN_ENTRY_POINTS)
        if not self._is_available("plugin", name, {*BUILT_IN, *installed.names}, f"{path}.name"):
            return None
        arguments = self._arguments(fields, path)
        try:
            factory = BUILT_IN.get(name) or installed[name].load()
            factory(arguments)
        except Exception as error:
            self.problems.append(Problem(path, f"the plugin {name} failed to load: {error!r}"))
            return None
        self._check(arguments)
        switched_off = frozenset(switch for switch, value in switches.items() if not value)
        return PluginConfig(name, factory, fields.get("arguments", {}), switched_off)

    def _arguments(self, fields: Json, path: str) -> Arguments:
        path = f"{path}.arguments"
        return Arguments(self._fields(fields.get("arguments", {}), path, None), path)

    def _check(self, arguments: Arguments) -> None:
        self.problems += arguments.problems()
        self.warnings += arguments.warnings

    def _is_available(self, what: str, name: object, known: Collection[str], path: str) -> bool:
        if not name or not isinstance(name, str):
            message = f"must name the {what}"
        elif name in known:
            return True
        elif name in _UNSUPPORTED[what]:
            message = f"Volcano's {what} {name} is not supported by Lahar"
        else:
            message = unknown(what, name, sorted(known))
        self.problems.append(Problem(path, message))
        return False

    def _fields(self, value: object, path: str, valid: Collection[str] | None) -> Json:
        if not isinstance(value, Mapping):
            self.problems.append(Problem(path, "must be a mapping"))
            return {}
        for key in value:
            if valid is not None and key not in valid:
                self.problems.append(
                    Problem(f"{path}.{key}".lstrip("."), unknown("field", key, valid))
                )
        return {key: each for key, each in value.items() if each is not None}

    def _items(self, value: object, path: str) -> Iterator[tuple[str, object]]:
        if isinstance(value, list):
            yield from ((f"{path}[{index}]", item) for index, item in enumerate(value))
        elif value is not None:
            self.problems.append(Problem(path, "must be a list"))
