from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.api.quantity import format_bytes, parse_quantity

SUFFIXES = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
    "": 1,
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "T": 10**12,
    "P": 10**15,
    "E": 10**18,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
    "Pi": 2**50,
    "Ei": 2**60,
    "e3": 1000,
    "E3": 1000,
    "e+3": 1000,
    "e-3": Fraction(1, 1000),
    "E0": 1,
}


@pytest.mark.parametrize(("suffix", "unit"), SUFFIXES.items())
def test_every_suffix_goes_with_every_form_of_number(suffix, unit):
    for number, value in {"2": 2, "+2": 2, "-2": -2, "2.": 2, "002.0": 2, "0": 0}.items():
        assert parse_quantity(number + suffix) == value * unit


def test_fractions_are_exact():
    assert parse_quantity("0.1") * 3 == parse_quantity("300m")
    assert parse_quantity(".5Gi") == 2**29
    assert parse_quantity("9007199254740993") == 2**53 + 1


def test_extremes_are_rounded_up_or_capped_as_in_kubernetes():
    assert parse_quantity("0.1n") == parse_quantity("1e-999999999") == Fraction(1, 10**9)
    assert parse_quantity("8Ei") == parse_quantity("1e999999999") == 2**63 - 1


@pytest.mark.parametrize(
    "text", ["", ".", "Gi", "1K", "1gi", "1GB", "1 Gi", "1,5", "1e", "1e1.5", "1e3Gi", "٣", "nan"]
)
def test_other_spellings_are_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_bytes_take_their_shortest_spelling():
    assert [format_bytes(n) for n in (0, 1500, 2**30, 10**9)] == ["0", "1500", "1Gi", "1G"]


@given(st.integers(0, 2**20), st.sampled_from([1, 1000, 1024, 10**9, 2**40]))
def test_formatted_bytes_parse_back(count, unit):
    assert parse_quantity(format_bytes(count * unit)) == count * unit
