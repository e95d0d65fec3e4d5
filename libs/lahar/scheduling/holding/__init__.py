"""Holding room for gangs that have waited too long: for whom, where, and until when."""
