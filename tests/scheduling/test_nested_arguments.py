"""Arguments that are mappings and lists."""

import pytest

from lahar.scheduling.arguments import Arguments


def read_strategies(values):
    arguments = Arguments(values, "arguments")
    read = [
        (each.choice("name", ("low", "high")), each.section("limits").number("cpu", 80, most=100))
        for each in arguments.sections("strategies")
    ]
    return read, [str(problem) for problem in arguments.problems()]


def test_nested_values_are_read_with_their_defaults():
    strategies = [{"name": "low", "limits": {"cpu": "20"}}, {"name": "high"}]
    assert read_strategies({"strategies": strategies}) == ([("low", 20), ("high", 80)], [])
    assert read_strategies({}) == ([], [])


@pytest.mark.parametrize(
    ("strategies", "problem"),
    [
        ("low", ": must be a list, not 'low'"),
        (["low"], "[0]: must be a mapping, not 'low'"),
        ([{}], "[0].name: must be low or high, but is not given"),
        ([{"name": ["low"]}], "[0].name: must be low or high, not ['low']"),
        ([{"name": "low", "limits": 3}], "[0].limits: must be a mapping, not 3"),
        (
            [{"name": "low"}, {"name": "low", "limits": {"cpu": 101}}],
            "[1].limits.cpu: must be a number from 0 to 100, not 101",
        ),
        (
            [{"name": "low", "limits": {"cpus": 1}}],
            "[0].limits.cpus: unknown argument 'cpus'; the nearest valid one is 'cpu'",
        ),
    ],
)
def test_a_nested_mistake_is_reported_once_with_its_whole_path(strategies, problem):
    assert read_strategies({"strategies": strategies})[1] == [f"arguments.strategies{problem}"]


def test_a_nested_warning_reaches_the_top():
    arguments = Arguments({"params": {"pods": 3}}, "arguments")
    arguments.section("params").no_effect("pods", "pods are not counted")
    assert [each.path for each in arguments.warnings] == ["arguments.params.pods"]
