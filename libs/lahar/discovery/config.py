"""The `networkTopologyDiscovery` of Volcano's volcano-controller.conf."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from lahar.api.admission import is_name, is_namespace
from lahar.api.errors import InvalidError, Problem, shorten, unknown
from lahar.api.hypernodes import fault_in_pattern
from lahar.api.manifests import read_documents
from lahar.api.models.values import LabelKey
from lahar.api.objects import Json, make_key
from lahar.scheduling.arguments import Arguments

CONFIG_KEY = "volcano-controller.conf"
LABEL, UFM, IBNETDISCOVER, ROCE, NVLINK = "label", "ufm", "ibnetdiscover", "roce", "nvlink"

_LIST = "networkTopologyDiscovery"
_LONGEST_TYPE, _MOST_LABELS = 20, 32
_HIGHEST_FIRST_TIER = 100
_UFM_INTERVAL, _REPORTS_INTERVAL, _SHORTEST_INTERVAL = 3600.0, 10.0, 1.0


class LabelType(NamedTuple):
    name: str
    keys: tuple[str, ...]  # From tier 1 up.


@dataclass(frozen=True, slots=True)
class Source:
    """An enabled source. Its Secret and its ConfigMaps are given by their keys."""

    name: str
    interval: float = _REPORTS_INTERVAL
    first_tier: int = 1
    label_types: tuple[LabelType, ...] = ()
    endpoint: str = ""
    verifies_tls: bool = True
    secret: str = ""
    config_maps: tuple[str, ...] = ()
    switch_config_maps: tuple[str, ...] = ()
    interfaces: str = ""


class Config(NamedTuple):
    sources: tuple[Source, ...] = ()
    warnings: tuple[str, ...] = ()


def read_config(data: bytes, namespace: str) -> Config:
    """`namespace` is that of the ConfigMap. Raises InvalidError, with every problem."""
    top = Arguments(_the_document(data), "")
    sources: dict[str, Source] = {}
    for entry in top.sections(_LIST):
        if source := _read_entry(entry, namespace):
            if source.name in sources:
                entry.complain("source", f"{source.name} is enabled twice")
            sources[source.name] = source
    if problems := [_placed(problem) for problem in top.problems()]:
        raise InvalidError(problems)
    return Config(tuple(sources.values()), tuple(str(_placed(each)) for each in top.warnings))


def _placed(problem: Problem) -> Problem:
    message = problem.message.replace("unknown argument", "unknown field", 1)
    return Problem(problem.path.lstrip("."), message, CONFIG_KEY)


def _the_document(data: bytes) -> Json:
    match read_documents(data, CONFIG_KEY):
        case []:
            return {}
        case [dict() as document]:
            return {str(key): value for key, value in document.items()}
    message = f"must be one mapping, with the list {_LIST}"
    raise InvalidError([Problem("", message, CONFIG_KEY)])


class _Entry(NamedTuple):
    own: Arguments
    config: Arguments
    namespace: str
    is_enabled: bool  # One that is not may be incomplete.


def _read_entry(own: Arguments, namespace: str) -> Source | None:
    name, is_enabled = own.text("source"), own.flag("enabled", False)
    if not own.given("enabled"):
        own.no_effect("source", "it lacks `enabled: true`")
    if name not in _READERS:
        own.complain("source", f"{unknown('source', name, _READERS)}, of {', '.join(_READERS)}")
        for key in ("interval", "credentials", "config"):
            own.no_effect(key, "its source is unknown")
        return None
    source = _READERS[name](_Entry(own, own.section("config"), namespace, is_enabled))
    # As in Volcano, zero stands for the default.
    interval = own.duration("interval", "0s") or source.interval
    if interval < _SHORTEST_INTERVAL:
        own.refuse("interval", "at least 1s")
    if name != UFM:
        own.no_effect("credentials", f"only {UFM} logs in anywhere")
    return replace(source, interval=interval) if is_enabled else None


def _label(entry: _Entry) -> Source:
    types = entry.config.section("networkTopologyTypes")
    if entry.is_enabled and not types.given():
        entry.config.refuse("networkTopologyTypes", "a mapping from names to lists of nodeLabel")
    return Source(LABEL, label_types=tuple(_label_types(types)))


def _label_types(types: Arguments) -> Iterator[LabelType]:
    for name in sorted(types.given()):
        keys = [_label_key(level) for level in types.sections(name)]
        if len(name) > _LONGEST_TYPE:
            types.complain(name, f"the name must be at most {_LONGEST_TYPE} characters long")
        elif not 2 <= len(keys) <= _MOST_LABELS:
            types.complain(
                name, f"must list 2 to {_MOST_LABELS} labels; the last stands for the node"
            )
        elif twice := [key for index, key in enumerate(keys) if key and key in keys[:index]]:
            types.complain(name, f"lists {twice[0]} twice")
        yield LabelType(name, tuple(reversed(keys[:-1])))


def _label_key(level: Arguments) -> str:
    key = level.text("nodeLabel")
    try:
        TypeAdapter(LabelKey).validate_python(key)
    except ValidationError:
        level.refuse("nodeLabel", "the key of a label")
    return key


def _ufm(entry: _Entry) -> Source:
    reference = entry.own.section("credentials").section("secretRef")
    name, namespace = reference.text("name"), reference.text("namespace") or entry.namespace
    if entry.is_enabled and not is_name(name):
        reference.refuse("name", "the name of a Secret")
    if not is_namespace(namespace):
        reference.refuse("namespace", "the name of a namespace")
    for key in ("username", "password"):  # Volcano's example has these, and its code reads neither.
        entry.config.no_effect(key, "the login is taken from credentials.secretRef")
    return Source(
        UFM,
        _UFM_INTERVAL,
        _first_tier(entry),
        endpoint=_endpoint(entry),
        verifies_tls=not entry.config.flag("insecureSkipVerify", False),
        secret=make_key(namespace, name),
    )


def _endpoint(entry: _Entry) -> str:
    """A refusal does not repeat it, as it may hold a password."""
    text = entry.config.text("endpoint").strip()
    url = text if "://" in text else f"https://{text}"
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not re.search("[ ?#@]", url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url.rstrip("/")
    if text or entry.is_enabled:
        wanted = "an address such as https://ufm.example.com, with no user and no query"
        entry.config.complain("endpoint", f"must be {wanted}")
    return ""


def _ibnetdiscover(entry: _Entry) -> Source:
    config_maps = _config_maps(entry, "configMaps")
    if entry.is_enabled and not config_maps:
        entry.config.refuse("configMaps", "a list such as [{name: fabric}]")
    return Source(IBNETDISCOVER, first_tier=_first_tier(entry), config_maps=config_maps)


def _roce(entry: _Entry) -> Source:
    for key in ("endpoint", "token"):  # Volcano's manual has these, and its code has no RoCE.
        if entry.is_enabled:
            entry.config.no_effect(key, "RoCE is discovered from the nodes' LLDP neighbours")
        else:
            entry.config.text(key)
    interfaces = entry.config.text("interfaces")
    if fault := fault_in_pattern(interfaces):
        entry.config.complain("interfaces", f"is not a regular expression: {shorten(fault)}")
    return Source(
        ROCE,
        first_tier=_first_tier(entry),
        config_maps=_config_maps(entry, "configMaps"),
        switch_config_maps=_config_maps(entry, "switchConfigMaps"),
        interfaces=interfaces,
    )


def _nvlink(entry: _Entry) -> Source:
    config_maps = _config_maps(entry, "configMaps")
    return Source(NVLINK, first_tier=_first_tier(entry), config_maps=config_maps)


def _first_tier(entry: _Entry) -> int:
    return entry.config.count("firstTier", 1, most=_HIGHEST_FIRST_TIER)


def _config_maps(entry: _Entry, key: str) -> tuple[str, ...]:
    """Only from the config's own namespace, so that its author reads nobody else's."""
    names = []
    for reference in entry.config.sections(key):
        names.append(reference.text("name"))
        if not is_name(names[-1]):
            reference.refuse("name", f"the name of a ConfigMap in {entry.namespace}")
    return tuple(make_key(entry.namespace, name) for name in dict.fromkeys(names))


_READERS: dict[str, Callable[[_Entry], Source]] = {
    LABEL: _label,
    UFM: _ufm,
    IBNETDISCOVER: _ibnetdiscover,
    ROCE: _roce,
    NVLINK: _nvlink,
}
