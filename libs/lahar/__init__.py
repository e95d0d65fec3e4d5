"""Lahar, a scheduling platform for AI clusters."""
