"""`lahar up` works when Lahar is installed away from its checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.stack import Stack

REPOSITORY = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=REPOSITORY)
    return str(next(folder.glob("*.whl")))


def git_url(_folder):
    if not (REPOSITORY / ".git").exists() or not shutil.which("git"):
        pytest.skip("this copy of Lahar is not a git checkout")
    return f"git+{REPOSITORY.as_uri()}"


def install(requirement, prefix):
    """Make an environment with its own Lahar, which borrows only the dependencies of this one."""
    venv.create(prefix, symlinks=True)
    python = prefix / "bin/python"
    packages = next(prefix.glob("lib/python*/site-packages"))
    # The .pth files in a borrowed folder are not read, so the checkout stays off the path.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    run(python, "-m", "pip", "install", *flags, requirement, cwd=prefix)
    return python


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_lahar_runs_a_job(source, tmp_path):
    python = install(source(tmp_path), tmp_path / "env")
    script = "import lahar, lahar_gateway; print(lahar.__file__); print(lahar_gateway.__file__)"
    for file in run(python, "-c", script, cwd=tmp_path).splitlines():
        assert Path(file).is_relative_to(tmp_path)

    with Stack(tmp_path / "home", command=[python.with_name("lahar")]) as stack:
        stack.run("apply", "-f", REPOSITORY / "examples/hello.yaml")
        assert "[hello-worker-1] hello from rank 1" in stack.run("logs", "-f", "job/hello").stdout
        assert stack.client.get("job", "hello")["status"]["state"]["phase"] == "Completed"
