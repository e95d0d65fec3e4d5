"""Start Lahar in a temporary home, run two gangs that must take turns, and stop."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LAHAR = (sys.executable, "-m", "lahar")


def main() -> None:
    os.chdir(Path(__file__).parents[1])
    with running_stack():
        say("A queue has room for one gang of three ranks. The first of two gangs takes it.")
        lahar("apply -f examples/allreduce/setup.yaml")
        lahar("apply -f examples/allreduce/first.yaml -f examples/allreduce/second.yaml")
        lahar("wait job/first --for=condition=Running")

        say("One rank of the second gang would fit, but a gang starts whole or not at all.")
        lahar("get jobs")
        lahar("explain job/second")

        say("The ranks are real processes, which average their gradients over sockets.")
        lahar("logs -f job/first")

        say("The first gang has ended, so it is the second one's turn.")
        lahar("wait job/second --for=condition=Completed")
        lahar("logs job/second --tail 1")
        lahar("get jobs -o wide")


@contextmanager
def running_stack() -> Iterator[None]:
    # Nothing here may reach a stack that the user has running.
    for name in [name for name in os.environ if name.startswith("LAHAR_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="lahar-demo-") as home:
        os.environ["LAHAR_HOME"] = home
        show("$ lahar up --port 0 &", style="1")
        command = [*LAHAR, "up", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as stack:
            try:
                for line in stack.stdout:
                    if line.startswith("Press Ctrl-C"):
                        break
                    show(line.rstrip())
                else:
                    sys.exit(stack.wait())
                yield
                show("\n$ kill %1", style="1")
            finally:
                stack.terminate()
                stack.communicate()
        if stack.returncode:
            sys.exit(stack.returncode)
        show("The stack has stopped, and its home is removed. Start your own with `lahar up`.")


def lahar(arguments: str) -> None:
    show(f"$ lahar {arguments}", style="1")
    if status := subprocess.call([*LAHAR, *shlex.split(arguments)]):
        sys.exit(status)


def say(text: str) -> None:
    show(f"\n# {text}", style="36")


def show(text: str, style: str = "") -> None:
    styled = style and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\x1b[{style}m{text}\x1b[0m" if styled else text, flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
