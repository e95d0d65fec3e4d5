"""Keeps each source's HyperNodes in line with what it has found."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.api.changes import Change, Create, Write
from lahar.api.errors import InvalidError, unknown
from lahar.api.events import warning_event
from lahar.api.kinds import CONFIG_MAP, HYPER_NODE, NODE
from lahar.api.objects import Json, annotations_of, key_of, labels_of
from lahar.api.work_queue import WorkQueue, earliest
from lahar.discovery.config import CONFIG_KEY, Config, Source, read_config
from lahar.discovery.findings import Findings, Reason, some_of
from lahar.discovery.reports import (
    LLDP_ANNOTATION,
    NVIDIA_SMI_ANNOTATION,
    Answer,
    entries_of,
    read_annotations,
)
from lahar.discovery.sources import Node, survey
from lahar.discovery.writes import Stored, next_writes, read_stored
from lahar.workloads.retries import Retries

_WRITES_PER_STEP = 128
# These bound the work and the events, however fast the nodes change.
_BETWEEN_SURVEYS, _RETELL_AFTER = 1.0, 30.0


class Topic(NamedTuple):
    source: str  # Empty for the config as a whole.
    reason: Reason


class Summary(NamedTuple):
    hypernodes: Mapping[str, int]  # By enabled source: how many are stored.
    warnings: Mapping[Topic, str]


@dataclass(slots=True)
class _State:
    source: Source
    answer: Answer | None = None
    findings: Findings = field(default_factory=Findings)
    is_stale: bool = False
    surveyed_at: float = -math.inf

    @property
    def due(self) -> float | None:
        return self.surveyed_at + _BETWEEN_SURVEYS if self.is_stale and self.answer else None


class DiscoveryController:
    """Its driver fetches the config and the sources' answers. `report` is told how things stand."""

    kinds = frozenset({HYPER_NODE, NODE})

    def __init__(self, report: Callable[[Summary], None]) -> None:
        self._report = report
        self._states: dict[str, _State] = {}
        self._config_map: tuple[str, str] | None = None  # Its key and its UID.
        self._about_config: dict[Topic, str] = {}
        self._nodes: dict[str, Node] = {}
        self._annotations: dict[str, int] = {}  # By node: a hash of those that were read.
        self._stored: dict[str, Stored] = {}
        self._has_news = False
        self._told: dict[Topic, tuple[str, float]] = {}
        self._work: WorkQueue[str | Topic] = WorkQueue()
        self._retries: Retries[str | Topic] = Retries(self._work)

    @property
    def sources(self) -> list[Source]:
        return [state.source for state in self._states.values()]

    def configure(self, config_map: Json | None) -> None:
        """With none, discovery stops. With a bad one, it goes on as it was."""
        self._has_news, self._about_config = True, {}
        self._config_map = None
        if config_map:
            self._config_map = key_of(config_map), config_map["metadata"]["uid"]
        try:
            config = _config_in(config_map) if config_map else Config()
        except (InvalidError, ValueError) as error:
            outcome = "the last good config stays" if self._states else "nothing is discovered"
            causes = str(error).replace("\n", "; ")
            self._about_config[Topic("", Reason.INVALID_CONFIG)] = f"{outcome}: {causes}"
            return
        if config.warnings:
            self._about_config[Topic("", Reason.IDLE_CONFIG)] = some_of(config.warnings)
        before = {state.source: state for state in self._states.values()}
        self._states = {each.name: before.get(each) or _State(each) for each in config.sources}

    def answered(self, source: Source, answer: Answer) -> None:
        if (state := self._states.get(source.name)) and state.source == source:
            state.answer, state.is_stale = answer, True

    def failed(self, source: Source, cause: str) -> None:
        if (state := self._states.get(source.name)) and state.source == source:
            warnings = {Reason.FAILED: f"{cause}; nothing is changed"}
            state.answer, state.findings = None, Findings(warnings=warnings)
            self._has_news = True

    def observe(self, change: Change) -> None:
        if change.kind == NODE:
            self._observe_node(change)
            return
        self._has_news = self._has_news or bool(self._states)
        if change.deleted:
            self._stored.pop(change.key, None)
        elif change.update and (stored := self._stored.get(change.key)):
            stored.version = change.update.version
        else:
            self._stored[change.key] = read_stored(change.object)

    def step(self, now: float) -> list[Write]:
        self._retries.begin_step()
        if (due := self.next_due()) is None or now < due:
            return []
        self._has_news = False
        while self._work.pop(now):
            pass  # Everything is looked at below.
        writes: list[Write] = []
        warnings, counts = dict(self._about_config), {}
        for name, state in self._states.items():
            own = {key: each.group for key, each in self._stored.items() if each.source == name}
            counts[name] = len(own)
            if state.answer and state.due is not None and state.due <= now:
                state.findings = survey(state.source, state.answer, self._nodes, own)
                state.is_stale, state.surveyed_at = False, now
            remarks = Findings(warnings=dict(state.findings.warnings))
            if state.findings.tree:
                writes += self._writes_for(state, remarks, now)
            for reason, message in remarks.warnings.items():
                warnings[Topic(name, reason)] = f"{name}: {message}"
        self._report(Summary(counts, warnings))
        return [*writes, *self._events(warnings, now)]

    def next_due(self) -> float | None:
        if self._has_news:
            return 0.0
        return earliest(self._work.next_due(), *(state.due for state in self._states.values()))

    def refused(self, write: Write, message: str, now: float) -> None:
        self._retries.refused(write, message, now)

    def _observe_node(self, change: Change) -> None:
        name, before = change.key, self._nodes.get(change.key)
        if change.deleted:
            self._nodes.pop(name, None)
            self._annotations.pop(name, None)
        elif not (change.update and before):
            annotations = annotations_of(change.object)
            texts = annotations.get(LLDP_ANNOTATION), annotations.get(NVIDIA_SMI_ANNOTATION)
            is_read = self._annotations.get(name) == hash(texts)
            reports = before.reports if before and is_read else read_annotations(*texts)
            self._nodes[name] = Node(labels_of(change.object), reports)
            self._annotations[name] = hash(texts)
        if self._states and self._nodes.get(name) != before:
            for state in self._states.values():
                state.is_stale = True

    def _writes_for(self, state: _State, remarks: Findings, now: float) -> list[Write]:
        due, obstacles = next_writes(state.source.name, state.findings.tree, self._stored)
        writes: list[Write] = []
        refusals = []
        for name, write in due.items():
            if setback := self._retries.setback_of(name):
                refusals.append(f"{name}: {setback.message}")
            if len(writes) < _WRITES_PER_STEP and not self._retries.holds_back(name, now):
                writes += self._retries.note(name, [write], now)
        remarks.warn(Reason.REFUSED, "the API server refuses these writes", refusals)
        remarks.warn(Reason.IN_THE_WAY, "others' HyperNodes keep the tree incomplete", obstacles)
        return writes

    def _events(self, warnings: Mapping[Topic, str], now: float) -> Iterator[Write]:
        """On the ConfigMap, as a warning begins or changes."""
        self._told = {topic: told for topic, told in self._told.items() if topic in warnings}
        for topic, message in warnings.items():
            told, when = self._told.get(topic, ("", -math.inf))
            if told == message or not self._config_map:
                continue
            if topic.source and now < when + _RETELL_AFTER:
                self._work.add_at(topic, when + _RETELL_AFTER)
                continue
            self._told[topic] = message, now
            key, uid = self._config_map
            yield Create(warning_event(CONFIG_MAP, key, uid, topic.reason.value, message, now))


def _config_in(config_map: Json) -> Config:
    entries = entries_of(config_map)
    if entries and CONFIG_KEY not in entries:
        raise ValueError(unknown("key", min(entries), [CONFIG_KEY]))
    return read_config(entries.get(CONFIG_KEY, b""), config_map["metadata"]["namespace"])
