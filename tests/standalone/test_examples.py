"""The examples do what they say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from lahar.standalone.programs import find_redis_server
from tests.support.stack import Stack, environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, home):
    command = [sys.executable, EXAMPLES / name]
    result = subprocess.run(command, env=environment(home), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def last_steps(output, job):
    return sorted(re.findall(rf"\[{job}-worker-\d\] step 3: (.*)", output))


AGREED = [f"rank {rank} of 3 has weight 2.999" for rank in range(3)]


def test_the_demo_runs_one_gang_while_the_other_waits(tmp_path):
    output = run_example("demo.py", tmp_path)
    assert re.search(r"first +Running .*\nsecond +Pending", output)
    assert "research" in output.partition("job/second is waiting")[2].partition("$ lahar")[0]
    assert last_steps(output, "first") == last_steps(output, "second") == AGREED
    assert re.search(r"first +Completed .*\nsecond +Completed", output)
    assert not list(tmp_path.iterdir())


def test_the_gang_and_the_client_examples_run_without_bubblewrap(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "redis-server").symlink_to(find_redis_server())
    (programs / "sh").symlink_to(shutil.which("sh"))
    with Stack(tmp_path / "home", env={"PATH": str(programs)}) as stack:
        gang = EXAMPLES / "allreduce"
        stack.run("apply", "-f", gang / "setup.yaml", "-f", gang / "second.yaml")
        assert run_example("submit.py", stack.home) == "hello from rank 0\nhello from rank 1\n"
        assert run_example("agents.py", stack.home).splitlines() == [
            "the answer is 42",
            "a repeat makes no second pod: True",
            *(f"{number} squared is {number**2}" for number in range(4)),
        ]
        assert last_steps(stack.run("logs", "-f", "job/second").stdout, "second") == AGREED
