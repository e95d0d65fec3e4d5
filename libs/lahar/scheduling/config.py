"""Volcano's scheduler config file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoints, entry_points
from inspect import getmembers, isclass
from pkgutil import resolve_name
from typing import Any, Protocol

from lahar.api.errors import InvalidError, Problem, unknown
from lahar.api.load import FRESH_FOR
from lahar.api.manifests import read_documents
from lahar.api.objects import Json
from lahar.scheduling import extension_points
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins import BUILT_IN
from lahar.scheduling.plugins.readers import read_span, read_url

ENQUEUE, ALLOCATE, BACKFILL = _USUAL_ACTIONS = ("enqueue", "allocate", "backfill")
PREEMPT, RECLAIM, SHUFFLE = _EVICTING_ACTIONS = ("preempt", "reclaim", "shuffle")
ACTIONS = (*_USUAL_ACTIONS, *_EVICTING_ACTIONS)
PLUGIN_ENTRY_POINTS = "lahar.plugins"

# What a pod's own manifest may ask for, and so every default config enforces.
_FOR_DEVICES = b"""\
  - {name: numa-aware}
  - name: deviceshare
    arguments:
      deviceshare.VGPUEnable: true
      deviceshare.GPUSharingEnable: true
      deviceshare.GPUNumberEnable: true
      deviceshare.AscendHAMiVNPUEnable: true
      deviceshare.AscendMindClusterVNPUEnable: true
      deviceshare.SchedulePolicy: binpack
      deviceshare.ScheduleWeight: 1
"""

DEFAULT_CONFIG = (
    b"""
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins:
  - {name: overcommit}
  - {name: drf}
  - {name: predicates}
  - {name: proportion}
  - {name: nodeorder}
  - {name: binpack}
  - {name: network-topology-aware, arguments: {hypernode.binpack.resources: nvidia.com/gpu}}
"""
    + _FOR_DEVICES
)

DEFAULT_AGENT_CONFIG = (
    b"""
actions: allocate
tiers:
- plugins:
  - {name: predicates}
  - {name: nodeorder}
  - {name: binpack}
"""
    + _FOR_DEVICES
)

_CANDIDATES = 3
_SWITCHES = (
    *("enableJobOrder", "enableJobReady", "enableJobPipelined", "enableJobEnqueued"),
    *("enableJobStarving", "enableTaskOrder", "enableQueueOrder", "enablePreemptable"),
    *("enableReclaimable", "enablePreemptive", "enablePredicate", "enableBestNode"),
    *("enableNodeOrder", "enableTargetJob", "enableReservedNodes", "enableHierarchy"),
    *("enabledVictim", "enabledOverused", "enabledAllocatable", "enabledHyperNodeOrder"),
    *("enabledHyperNodeGradient", "enabledSubJobReady", "enabledSubJobPipelined"),
    "enabledSubJobOrder",
)
_EXTENSION_POINTS = tuple(
    each
    for _, each in getmembers(extension_points, isclass)
    if Protocol in each.__bases__ and each.__module__ == extension_points.__name__
)
_NODE_POINTS = tuple(
    each
    for each in _EXTENSION_POINTS
    if each.__name__.startswith(("Node", "Neighbour", "Usage", "Card"))
)
_HIERARCHICAL = ("capacity", "drf", "nodegroup")
_KUBE_STYLE_PREEMPTION = (
    *("enableTopologyAwarePreemption", "topologyAwarePreemptWorkerNum"),
    *("minCandidateNodesPercentage", "minCandidateNodesAbsolute", "maxCandidateNodesAbsolute"),
)
_PROMETHEUS = "prometheus"
_AGENTS_INTERVAL = 10.0  # As often as they report.
_UNSUPPORTED_SOURCES = ("prometheus_adaptor", "elasticsearch")


@dataclass(frozen=True, slots=True)
class PluginConfig:
    name: str
    factory: Any
    arguments: Json
    switched_off: frozenset[str]
    hierarchy: bool = False

    def build(self) -> object:
        return self.factory(Arguments(self.arguments, self.name, hierarchy=self.hierarchy))


@dataclass(frozen=True, slots=True)
class Holding:
    """The operator's bounds on held room. Times are in seconds."""

    is_on: bool = True
    patience: float = 300.0  # Of a gang that states none.
    least_patience: float = 0.0
    per_queue: int = 1
    in_all: int = 64
    horizon: float = 3600.0


@dataclass(frozen=True, slots=True)
class Metrics:
    """Where the nodes' load comes from. Times are in seconds."""

    address: str  # Of a Prometheus. With none, it comes from the colocation agents.
    interval: float
    verifies_tls: bool
    periods: frozenset[float]  # Those over which the plugins want means.


@dataclass(frozen=True, slots=True)
class SchedulerConfig:
    """A config that is known to be valid. The plugins of all tiers are in one list, in order."""

    actions: tuple[str, ...]
    plugins: tuple[PluginConfig, ...]
    warnings: tuple[str, ...]
    candidates: int = _CANDIDATES  # The nodes that the agent scheduler proposes for a pod.
    holding: Holding = Holding()
    metrics: Metrics | None = None  # None also if no plugin reads them.
    makes_requests: bool = False  # Whether a plugin keeps the engine waiting for a server.


def load_config(
    data: bytes = DEFAULT_CONFIG, source: str = "the default config", *, is_live: bool = False
) -> SchedulerConfig:
    """Raises InvalidError, with every problem that the file has.

    Only a scheduler that `is_live`, and not simulated, is brought the nodes' load.
    """
    return _load(_Reader(is_live=is_live), data, source)


def load_agent_config(
    data: bytes = DEFAULT_AGENT_CONFIG, source: str = "the default config"
) -> SchedulerConfig:
    """The same format, with only what bears on choosing a node."""
    return _load(_Reader(for_agents=True), data, source)


def _load(reader: "_Reader", data: bytes, source: str) -> SchedulerConfig:
    actions, plugins = reader.read(_the_document(read_documents(data, source), source))
    if reader.problems:
        raise InvalidError(replace(problem, source=source) for problem in reader.problems)
    warnings = tuple(str(replace(warning, source=source)) for warning in reader.warnings)
    return SchedulerConfig(
        actions,
        plugins,
        warnings,
        reader.candidates,
        reader.holding,
        reader.metrics,
        reader.makes_requests,
    )


def _read_holding(arguments: Arguments) -> Holding:
    usual = Holding()
    return Holding(
        is_on=arguments.flag("hold.enable", usual.is_on),
        patience=arguments.duration("hold.after", f"{usual.patience}s"),
        least_patience=arguments.duration("hold.not-before", f"{usual.least_patience}s"),
        per_queue=arguments.count("hold.per-queue", usual.per_queue, most=1024),
        in_all=arguments.count("hold.in-all", usual.in_all, most=1024),
        horizon=max(arguments.duration("hold.horizon", f"{usual.horizon}s"), 1.0),
    )


def _read_metrics(arguments: Arguments, periods: frozenset[float]) -> Metrics:
    kind = arguments.text("type", _PROMETHEUS)
    if kind in _UNSUPPORTED_SOURCES:
        arguments.complain("type", f"Volcano's {kind} is not supported by Lahar; use {_PROMETHEUS}")
    elif kind != _PROMETHEUS:
        arguments.refuse("type", _PROMETHEUS)
    for key in arguments.given("elasticsearch"):
        arguments.no_effect(key, f"the type is {_PROMETHEUS}")
    has_address = arguments.given("address") or (periods and kind == _PROMETHEUS)
    address = read_url(arguments, "address") if has_address else ""
    if (interval := read_span(arguments, "interval", "30s", least="1s")) >= FRESH_FOR:
        arguments.refuse("interval", "less than 5m, after which a sample is stale")
    # Volcano reads the first form, and its manual shows the second.
    is_trusting = arguments.flag("tls.insecureSkipVerify", False)
    is_trusting |= arguments.section("tls").flag("insecureSkipVerify", False)
    return Metrics(address, interval, not is_trusting, periods)


def _the_document(documents: list[Any], source: str) -> Json:
    match documents:
        case [{"kind": "ConfigMap"}]:
            message = "is a ConfigMap; give the text of its key volcano-scheduler.conf"
        case [dict() as document]:
            return document
        case [_]:
            message = "must be a mapping, with actions and tiers"
        case []:
            message = "is empty"
        case _:
            message = f"has {len(documents)} documents, and a config is one"
    raise InvalidError([Problem("", message, source)])


@dataclass(slots=True)
class _Reader:
    for_agents: bool = False
    is_live: bool = False
    candidates: int = _CANDIDATES
    holding: Holding = field(default_factory=Holding)
    metrics: Metrics | None = None
    makes_requests: bool = False
    load_periods: dict[str, float] = field(default_factory=dict)  # By plugin.
    installed: EntryPoints = field(default_factory=lambda: entry_points(group=PLUGIN_ENTRY_POINTS))
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def read(self, document: Json) -> tuple[tuple[str, ...], tuple[PluginConfig, ...]]:
        top = self._fields(document, "", ("actions", "tiers", "configurations", "metrics"))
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
        actions = self._read_actions(top.get("actions"))
        self._check_together(actions, plugins)
        self._read_metrics(self._fields(top.get("metrics", {}), "metrics", None))
        return actions, tuple(plugins.values())

    def _read_metrics(self, section: Json) -> None:
        periods, readers = frozenset(self.load_periods.values()), " and ".join(self.load_periods)
        if section:
            arguments = Arguments({str(key): each for key, each in section.items()}, "metrics")
            metrics = _read_metrics(arguments, periods)
            self._check(arguments)
            self.metrics = metrics if periods else None
        elif periods:
            self.metrics = Metrics("", _AGENTS_INTERVAL, True, periods)
        if section and not periods:
            message = "has no effect: no plugin here reads usage"
        elif periods and not self.is_live:
            message = f"a simulation measures no load, so {readers} will have no effect"
        else:
            return
        self.warnings.insert(0, Problem("metrics", message))

    def _check_together(
        self, actions: Collection[str], plugins: Mapping[str, PluginConfig]
    ) -> None:
        sharers = [name for name in ("proportion", "capacity") if name in plugins]
        sharers += ["hierarchical drf"] if "drf" in plugins and plugins["drf"].hierarchy else []
        if len(sharers) > 1:
            message = f"{' and '.join(sharers)} each decide the queues' shares, so name only one"
            self.problems.append(Problem("tiers", message))
        for action, point, switch, examples in (
            (RECLAIM, extension_points.Reclaimer, "enableReclaimable", "proportion or capacity"),
            (SHUFFLE, extension_points.Shuffler, "enabledVictim", "tdm or rescheduling"),
        ):
            built = (each.build() for each in plugins.values() if switch not in each.switched_off)
            if action in actions and not any(isinstance(each, point) for each in built):
                message = f"{action} has no effect without a plugin such as {examples}"
                self.warnings.append(Problem("actions", message))

    def _read_actions(self, text: object) -> tuple[str, ...]:
        if not isinstance(text, str) or not text.strip(", "):
            example = ALLOCATE if self.for_agents else ", ".join(_USUAL_ACTIONS)
            self.problems.append(Problem("actions", f"must be text, such as {example!r}"))
            return ()
        actions = tuple(filter(None, map(str.strip, text.split(","))))
        for action in actions:
            self._is_action(action, "actions")
        return actions

    def _is_action(self, name: object, path: str) -> bool:
        if self.for_agents and name != ALLOCATE:
            self.problems.append(Problem(path, f"the agent scheduler's one action is {ALLOCATE}"))
            return False
        return self._is_available("action", name, ACTIONS, path)

    def _read_action_arguments(self, item: Json, path: str) -> None:
        fields = self._fields(item, path, ("name", "arguments"))
        if fields.get("name") == "init-params":  # MindCluster's.
            arguments = self._arguments(fields, path)
            for key in arguments.given():
                arguments.no_effect(key, "chips are cut on demand, and both kinds of list are read")
            self._check(arguments)
        elif self._is_action(fields.get("name"), f"{path}.name"):
            arguments = self._arguments(fields, path)
            if self.for_agents:
                self.candidates = arguments.count("candidateNodeCount", _CANDIDATES, most=16)
            elif fields["name"] == ALLOCATE:
                self.holding = _read_holding(arguments)
            for key in _KUBE_STYLE_PREEMPTION if fields["name"] == PREEMPT else ():
                arguments.no_effect(
                    key, "victims are sought on all nodes, with the real predicates"
                )
            why = "filter results are always kept for each shape"
            arguments.no_effect("predicateErrorCacheEnable", why, unless=True)
            self._check(arguments)

    def _read_plugin(self, item: Json, path: str) -> PluginConfig | None:
        fields = self._fields(item, path, ("name", "arguments", *_SWITCHES))
        switched_off = self._read_switches(fields, path)
        name, installed = fields.get("name", ""), self.installed
        if not self._is_available("plugin", name, {*BUILT_IN, *installed.names}, f"{path}.name"):
            return None
        if name in BUILT_IN and name in installed.names:
            unused = installed[name].value
            self.warnings.append(Problem(path, f"{name} is Lahar's own, so {unused} is not used"))

        given = self._fields(fields.get("arguments", {}), f"{path}.arguments", None)
        arguments = Arguments(given, f"{path}.arguments")
        arguments.hierarchy = "enableHierarchy" in fields.keys() - switched_off
        if arguments.hierarchy and name in BUILT_IN and name not in _HIERARCHICAL:
            self.warnings.append(Problem(f"{path}.enableHierarchy", f"has no effect on {name}"))
        try:
            factory = resolve_name(BUILT_IN[name]) if name in BUILT_IN else installed[name].load()
            plugin = factory(arguments)
        except Exception as error:
            self.problems.append(Problem(path, f"the plugin {name} failed to load: {error!r}"))
            return None
        if fault := self._fault_of(plugin):
            self.problems.append(Problem(path, f"the plugin {name} {fault}"))
        if period := getattr(plugin, "load_period", None):
            self.load_periods[name] = period
        self.makes_requests |= getattr(plugin, "makes_requests", False)
        self._check(arguments)
        return PluginConfig(name, factory, given, switched_off, arguments.hierarchy)

    def _fault_of(self, plugin: object) -> str | None:
        if not isinstance(plugin, _EXTENSION_POINTS):
            return "implements no extension point"
        if self.for_agents and getattr(plugin, "for_batch_only", False):
            return "works only in the batch scheduler, and this is the agent scheduler's config"
        if self.for_agents and not isinstance(plugin, _NODE_POINTS):
            return "chooses no nodes, and the agent scheduler does only that"
        return None

    def _read_switches(self, fields: Json, path: str) -> frozenset[str]:
        given = {name: value for name, value in fields.items() if name in _SWITCHES}
        switches = Arguments(given, path)
        switched_off = frozenset(name for name in given if not switches.flag(name, True))
        self._check(switches)
        return switched_off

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

    def _items(self, value: object, path: str) -> Iterator[tuple[str, Json]]:
        """The mappings in a list, each with its path."""
        if not isinstance(value, list | None):
            self.problems.append(Problem(path, "must be a list"))
            return
        for index, item in enumerate(value or ()):
            if isinstance(item, dict):
                yield f"{path}[{index}]", item
            else:
                self.problems.append(Problem(f"{path}[{index}]", "must be a mapping"))
