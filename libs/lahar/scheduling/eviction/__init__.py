"""Evicting for a waiting gang: who may be evicted, which of them must be, and when to look."""
