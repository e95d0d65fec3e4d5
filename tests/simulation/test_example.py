import json
from pathlib import Path

from tests.support.stack import run_lahar

EXAMPLE = Path(__file__).parents[2] / "examples" / "what-if.yaml"


def test_in_the_example_the_second_gang_starts_when_the_first_ends(tmp_path):
    result = json.loads(run_lahar(tmp_path, "simulate", "-f", EXAMPLE, "-o", "json").stdout)
    assert {(pod["job"], pod["started"]) for pod in result["pods"]} == {
        ("first", 0),
        ("second", 7200),
    }
