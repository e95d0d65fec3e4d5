import os
import platform
import sys

from benchmarks import backlog, engine, kubernetes, stack

PARTS = {
    "engine": engine.run,
    "backlog": backlog.run,
    "stack": stack.run,
    "kubernetes": kubernetes.run,
}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(PARTS)}")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}\n")
    missed = 0
    for name in names or PARTS:
        for figure in PARTS[name]():
            print(figure, flush=True)
            missed += figure.is_missed
    sys.exit(f"\n{missed} of the targets missed" if missed else 0)


main(sys.argv[1:])
