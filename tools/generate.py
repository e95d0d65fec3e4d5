"""Generate the gRPC code from proto/, or with --check verify that what is committed is fresh."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
GENERATED = "lahar/v1/*_pb2*.py*"


def generate(target: Path) -> None:
    outputs = [f"--{kind}_out={target}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
    sources = sorted(str(path) for path in ROOT.glob("proto/lahar/v1/*.proto"))
    # protoc finds the mypy plugins on PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *outputs, *sources],
        env={**os.environ, "PATH": path},
        check=True,
    )


def contents(root: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in root.glob(GENERATED)}


def check() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch))
        differing = contents(Path(scratch)).items() ^ contents(ROOT / "libs").items()
    if differing:
        names = ", ".join(sorted({name for name, _ in differing}))
        sys.exit(f"Generated code is stale: {names}. Run `make generate`.")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        generate(ROOT / "libs")
