"""Kubernetes quantities, parsed exactly."""

import math
import re
from fractions import Fraction

from lahar.api.errors import shorten

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SPELLING = re.compile(
    r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)
_NANO = 10**9
_LARGEST = 2**63 - 1
LONGEST_QUANTITY = 128


def parse_quantity(text: str) -> Fraction:
    """The value of "500m", "2Gi" or "1e3". As in Kubernetes, it is rounded up to a billionth."""
    match = _SPELLING.fullmatch(text.strip()) if len(text) <= LONGEST_QUANTITY else None
    if not match:
        raise ValueError(f"{shorten(text)!r} is not a quantity, such as 2, 500m, 1.5Gi or 1e3")
    digits, exponent, suffix = match.groups()
    value = Fraction(digits)
    if suffix in _BINARY:
        value *= _BINARY[suffix]
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        # Clamping changes no result, and spares "1e999999999" a billion digits.
        value *= Fraction(10) ** max(-2 * LONGEST_QUANTITY, min(power, 2 * LONGEST_QUANTITY))
    size = min(Fraction(math.ceil(abs(value) * _NANO), _NANO), Fraction(_LARGEST))
    return -size if value < 0 else size


def format_bytes(count: int) -> str:
    """The shortest exact spelling of a number of bytes."""
    units = _BINARY | {suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}
    exact = (f"{count // unit}{suffix}" for suffix, unit in units.items() if count % unit == 0)
    return min(exact, key=len)
