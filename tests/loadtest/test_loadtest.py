import re
import subprocess
import sys
from pathlib import Path

from loadtest.audit import Audit, answers_in
from tests.support.objects import agent_pod, node, pod, pod_group
from tests.support.stack import environment


def test_all_three_scenarios_run_and_write_their_reports(tmp_path):
    settings = "--duration 2 --rate 50 --burst 100 --gangs 2 --nodes 8 --run-for 0.1"
    result = subprocess.run(
        [sys.executable, "-m", "loadtest", *settings.split(), "--reports", tmp_path],
        cwd=Path(__file__).parents[2],
        env=environment(tmp_path),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    passed = re.findall(r"(\w+): none lost, no violation", result.stdout)
    assert passed == ["steady", "burst", "mixed"]
    for scenario, call in zip(passed, ("Place", "PlaceStream", "SubmitJob"), strict=True):
        assert f'"method": "{call}"' in (tmp_path / f"{scenario}.html").read_text()


def audit_of(*objects):
    audit = Audit("load-", binds_gangs_at_once=True)
    for obj in (node("a", cpu=2), *objects):
        obj["metadata"]["uid"] = obj["metadata"]["name"]
        audit.observe(obj)
    return audit


def test_the_audit_finds_requests_with_no_answer_and_answers_with_no_pod():
    journal = ["load-1\n", "load-2\n", "load-3\n", "load-1 a\n", "load-3 a\n"]
    assert audit_of(agent_pod("load-1", nodeName="a")).problems(answers_in(journal)) == [
        "the request for the pod load-2 got no node",
        "the pod load-3 was said to be on a, and was not",
    ]


def test_the_audit_finds_an_overbooked_node():
    pods = (agent_pod(f"load-{number}", nodeName="a") for number in range(3))
    assert audit_of(*pods).problems({}) == ["Node a has cpu 3000 of 2000, with default/load-2"]


def test_the_audit_finds_a_gang_that_is_bound_in_part():
    def problems_when_bound(*names):
        waiting = (pod_group("g", 2), pod("x", "g"), pod("y", "g"))
        return audit_of(*waiting, *(pod(name, "g", nodeName="a") for name in names)).problems({})

    assert problems_when_bound("x", "y") == []
    assert problems_when_bound("x") == ["gang default/g has 1 of its minimum of 2"]
