"""The entry point of the `lahar` command."""

import sys

from lahar.cli.serve import serve


def main() -> None:
    serve(sys.argv[2], sys.argv[3:])
