import re
from pathlib import Path

import pytest

from lahar.api.errors import InvalidError
from lahar.scheduling.config import load_config
from lahar.scheduling.plugins import BUILT_IN
from lahar.scheduling.waits import Reason
from tests.support.scenario import only, plugin

ACTIONS = "actions: allocate\n"
DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "configuration.md").read_text()


def problems_in(text):
    with pytest.raises(InvalidError) as raised:
        load_config(text.encode(), "my.conf")
    assert {problem.source for problem in raised.value.problems} == {"my.conf"}
    return [f"{problem.path}: {problem.message}" for problem in raised.value.problems]


def with_plugin(text):
    return f"{ACTIONS}tiers: [{{plugins: [{text}]}}]"


def test_volcanos_own_config_loads_with_no_warning_and_the_default_only_adds_to_it(shared):
    config = load_config((shared / "upstream/volcano/volcano-scheduler.conf").read_bytes(), "x")
    default = load_config()
    assert config.warnings == default.warnings == ()
    assert config.actions == default.actions == ("enqueue", "allocate", "backfill")
    added = ["network-topology-aware", "numa-aware", "deviceshare"]
    assert [each.name for each in default.plugins] == [e.name for e in config.plugins] + added


@pytest.mark.parametrize(
    ("text", "path", "nearest"),
    [
        ("actions: enqueue, alocate", "actions", "allocate"),
        (ACTIONS + "teirs: []", "teirs", "tiers"),
        (ACTIONS + "tiers: [{plugin: []}]", "tiers[0].plugin", "plugins"),
        (ACTIONS + "configurations: [{name: Allocate}]", "configurations[0].name", "allocate"),
        (with_plugin("{name: gang}, {name: bin-pack}"), "tiers[0].plugins[1].name", "binpack"),
        (with_plugin("{name: gang, argument: {}}"), "tiers[0].plugins[0].argument", "arguments"),
        (
            with_plugin("{name: proportion, enableAllocatable: false}"),
            "tiers[0].plugins[0].enableAllocatable",
            "enabledAllocatable",
        ),
        (
            with_plugin("{name: binpack, arguments: {binpack.wieght: 2}}"),
            "tiers[0].plugins[0].arguments.binpack.wieght",
            "binpack.weight",
        ),
    ],
)
def test_an_unknown_name_is_an_error_with_its_path_and_the_nearest_valid_one(text, path, nearest):
    (problem,) = problems_in(text)
    assert problem.startswith(f"{path}: unknown ")
    assert problem.endswith(f"the nearest valid one is '{nearest}'")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        (f"{ACTIONS}---\n{ACTIONS}", "has 2 documents"),
        ("- allocate", "must be a mapping"),
        ("tiers: []", "actions: must be text"),
        ("actions: [enqueue, allocate]", "actions: must be text"),
        (ACTIONS + "tiers: {plugins: []}", "tiers: must be a list"),
        (with_plugin("gang"), "plugins[0]: must be a mapping"),
        (with_plugin("{enableJobOrder: true}"), "name: must name the plugin"),
        (with_plugin("{name: gang}, {name: gang}"), "gang is listed twice"),
        (with_plugin("{name: gang, enableJobOrder: 0}"), "must be true or false"),
        (with_plugin("{name: gang, arguments: [a]}"), "arguments: must be a mapping"),
        (
            "actions: reclaim\ntiers: [{plugins: [{name: gang, arguments: [a]}]}]",
            "arguments: must be a mapping",
        ),
        (with_plugin("{name: drf, arguments: {weight: 1}}"), "there are none"),
        (with_plugin("{name: drf, enableHierarchy: true}, {name: proportion}"), "name only one"),
        (with_plugin("{name: capacity}, {name: proportion}"), "name only one"),
        ("{apiVersion: v1, kind: ConfigMap, data: {}}", "is a ConfigMap"),
    ],
)
def test_a_malformed_config_gets_one_error_that_names_the_cause(text, cause):
    (problem,) = problems_in(text)
    assert cause in problem


@pytest.mark.parametrize(
    ("name", "argument", "value", "expected"),
    [
        ("binpack", "binpack.weight", "heavy", "a number"),
        ("binpack", "binpack.weight", "true", "a number"),
        ("binpack", "binpack.weight", "-1", "a number"),
        ("binpack", "binpack.weight", "'nan'", "a number"),
        ("binpack", "binpack.weight", "[1]", "a number"),
        ("binpack", "binpack.resources", "[nvidia.com/gpu]", "text"),
        ("overcommit", "overcommit-factor", "0.9", "a number from 1"),
        ("gang", "gang.release-after", "300", "a duration"),
        ("predicates", "predicate.PodAffinityEnable", "1", "true or false"),
    ],
)
def test_an_argument_of_the_wrong_type_is_an_error(name, argument, value, expected):
    (problem,) = problems_in(with_plugin(f"{{name: {name}, arguments: {{{argument}: {value}}}}}"))
    assert f"{argument}: must be {expected}" in problem


def test_every_problem_is_reported_at_once():
    assert len(problems_in("actions: alocate\ntiers: [{plugins: [{name: gong}, {name: df}]}]")) == 3


def test_values_that_a_template_has_quoted_are_read_as_what_they_spell():
    config = only(
        plugin("predicates", {"predicate.PodAffinityEnable": "false"}),
        plugin("binpack", {"binpack.weight": "10"}),
        plugin("gang", enableJobOrder="false", enableJobReady="true"),
    )
    assert len(config.plugins[0].build().enforces) == 2
    assert config.plugins[2].switched_off == {"enableJobOrder"}


def test_a_setting_of_volcanos_that_has_no_effect_here_is_accepted_with_a_warning():
    text = (
        with_plugin("{name: predicates, arguments: {predicate.NodePortsEnable: false}}")
        + "\nconfigurations: [{name: allocate, arguments: {predicateErrorCacheEnable: false}}]"
        + "\nmetrics: {type: prometheus}"
    )
    warnings = load_config(text.encode(), "my.conf").warnings
    assert [warning.partition(": has no effect: ")[0] for warning in warnings] == [
        "my.conf: metrics",
        "my.conf: configurations[0].arguments.predicateErrorCacheEnable",
        "my.conf: tiers[0].plugins[0].arguments.predicate.NodePortsEnable",
    ]


@pytest.mark.parametrize("value", [True, "true"])
def test_such_a_setting_at_its_harmless_value_needs_no_warning(value):
    assert only(plugin("predicates", {"predicate.NodePortsEnable": value})).warnings == ()


def test_the_manual_shows_the_default_config_and_a_valid_example():
    default, example = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert load_config(default.encode()) == load_config()
    assert load_config(f"{ACTIONS}tiers:\n- plugins:\n{example}".encode()).warnings == ()


def test_the_manual_has_every_plugin_and_every_reason():
    reasons = (DOCS / "reference/explain.md").read_text()
    assert [name for name in BUILT_IN if f"| `{name}` |" not in MANUAL] == []
    assert [name for name in Reason if f"`{name}`" not in reasons] == []
