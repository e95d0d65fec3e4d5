"""Kinds, quantities, selectors, defaulting and validation. Pure: no I/O and no clock."""
