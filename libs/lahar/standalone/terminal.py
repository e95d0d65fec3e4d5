"""Text for a person's terminal."""

import re
import sys
from contextlib import suppress
from typing import TextIO

# What each line of a command's failure starts with.
ERROR_PREFIX = "error: "

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def tell(text: str, stream: TextIO | None = None) -> None:
    """Write a line, by default to standard error, unless nobody is left to read it."""
    with suppress(OSError):
        print(printable(text), file=stream or sys.stderr, flush=True)
