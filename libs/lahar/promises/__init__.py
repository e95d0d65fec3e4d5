"""Lahar's safety promises as code, over the objects alone: it trusts neither engine nor ledger."""

from lahar.promises.checker import KINDS_CHECKED, KINDS_IN_HISTORY, PromiseChecker, check_snapshot

__all__ = ["KINDS_CHECKED", "KINDS_IN_HISTORY", "PromiseChecker", "check_snapshot"]
