"""The plugin's arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins.readers import read_names, read_span, read_url


class Hook(StrEnum):
    SESSION_OPEN = "onSessionOpen"
    SESSION_CLOSE = "onSessionClose"
    PREDICATE = "predicate"
    PRIORITIZE = "prioritize"
    PREEMPTABLE = "preemptable"
    RECLAIMABLE = "reclaimable"
    JOB_ENQUEUEABLE = "jobEnqueueable"
    JOB_READY = "jobReady"
    QUEUE_OVERUSED = "queueOverused"
    ALLOCATE = "allocateFunc"
    DEALLOCATE = "deallocateFunc"


@dataclass(frozen=True, slots=True)
class Settings:
    urls: Mapping[Hook, str]  # Of the hooks that have a verb.
    timeout: float
    is_ignorable: bool
    managed_resources: frozenset[str]


def read_settings(arguments: Arguments) -> Settings:
    prefix = read_url(arguments, "extender.urlPrefix")
    verbs = {hook: arguments.text(f"extender.{hook}Verb") for hook in Hook}
    if prefix and not any(verbs.values()):
        why = "no hook has a verb, such as extender.predicateVerb"
        arguments.no_effect("extender.urlPrefix", why)
    return Settings(
        urls={hook: f"{prefix}/{verb}" for hook, verb in verbs.items() if verb},
        timeout=read_span(arguments, "extender.httpTimeout", "1s", least="1ms"),
        is_ignorable=arguments.flag("extender.ignorable", False),
        managed_resources=read_names(arguments, "extender.managedResources"),
    )
