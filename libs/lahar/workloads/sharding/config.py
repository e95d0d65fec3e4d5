"""Reading --scheduler-configs and --shard-policies."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from lahar.api.admission import is_name
from lahar.api.errors import InvalidError, LaharError, Problem, shorten, unknown
from lahar.api.selectors import is_integer
from lahar.workloads.sharding.policies import BUILT_IN, ByUtilisation, SchedulerConfig, ShardPolicy

POLICY_ENTRY_POINTS = "lahar.shard_policies"
BATCH, AGENT = "volcano", "agent"
DEFAULT_CONFIGS = (
    "volcano:volcano:0.0:0.6:false:2:100",
    "agent-scheduler:agent:0.7:1.0:true:2:100",
)

# A policy's argument may have commas. One starts the next entry only if a colon comes after it.
_BETWEEN_POLICIES = re.compile(r",(?=[^,:]*+:)")


class ShardRule(NamedTuple):
    config: SchedulerConfig
    policy: ShardPolicy


def read_rules(configs: Sequence[str], policies: Sequence[str] = ()) -> list[ShardRule]:
    """Each text may have several entries, with commas between them. Raises InvalidError."""
    rules: dict[str, ShardRule] = {}
    for entry in ",".join(configs).split(","):
        with _blaming("--scheduler-configs", entry):
            config = _read_config(entry)
            if config.name in rules:
                raise ValueError(f"name: {config.name} is given twice")
            rules[config.name] = ShardRule(config, ByUtilisation(config, ""))
    seen = set()
    for entry in (entry for text in policies for entry in _BETWEEN_POLICIES.split(text)):
        with _blaming("--shard-policies", entry):
            name, _, rest = entry.strip().partition(":")
            policy, _, argument = rest.partition(":")
            if not policy:
                raise ValueError("must be name:policy or name:policy:argument")
            if name not in rules:
                raise ValueError(f"name: {unknown('scheduler', name, rules)}")
            if name in seen:
                raise ValueError(f"name: {name} is given twice")
            seen.add(name)
            config = rules[name].config
            rules[name] = ShardRule(config, _make_policy(policy, config, argument))
    return list(rules.values())


@contextmanager
def _blaming(flag: str, entry: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidError([Problem(repr(shorten(entry)), str(error), flag)]) from None


def _read_config(entry: str) -> SchedulerConfig:
    texts = entry.split(":")
    if len(texts) != len(_FIELDS):
        raise ValueError(f"needs {len(_FIELDS)} fields, not {len(texts)}: {':'.join(_FIELDS)}")
    values = {}
    for (field, read), text in zip(_FIELDS.items(), texts, strict=True):
        try:
            values[field] = read(text.strip())
        except ValueError as error:
            raise ValueError(f"{field}: {error}, not {shorten(text)!r}") from None
    for lower, upper in (("min_util", "max_util"), ("min_nodes", "max_nodes")):
        if values[lower] > values[upper]:
            raise ValueError(f"{lower}: {values[lower]} is more than {upper}, {values[upper]}")
    return SchedulerConfig(**values)


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError("must be lower-case letters, digits, '-' and '.'")
    return text


def _type(text: str) -> str:
    if text not in (BATCH, AGENT):
        raise ValueError(f"must be {BATCH} or {AGENT}")
    return text


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ValueError("must be a number from 0 to 1")


def _boolean(text: str) -> bool:
    """With the spellings that Go takes."""
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError("must be true or false")
    return text.lower() in ("true", "t", "1")


def _count(text: str) -> int:
    if not is_integer(text) or int(text) < 0:
        raise ValueError("must be a whole number, 0 or more")
    return int(text)


_FIELDS: dict[str, Callable[[str], Any]] = {
    "name": _name,
    "type": _type,
    "min_util": _share,
    "max_util": _share,
    "prefer_warmup": _boolean,
    "min_nodes": _count,
    "max_nodes": _count,
}


def _make_policy(name: str, config: SchedulerConfig, argument: str) -> ShardPolicy:
    installed = entry_points(group=POLICY_ENTRY_POINTS)
    if name not in (known := sorted({*BUILT_IN, *installed.names})):
        raise ValueError(f"policy: {unknown('policy', name, known)}")
    try:
        policy = (BUILT_IN.get(name) or installed[name].load())(config, argument)
    except (ValueError, LaharError) as error:
        raise ValueError(f"argument: {error}") from None
    except Exception as error:
        raise ValueError(f"policy: {name} failed to load: {error!r}") from None
    if not isinstance(policy, ShardPolicy):
        raise ValueError(f"policy: {name} has no method distance(node)")
    return policy
