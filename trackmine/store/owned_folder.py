"""Moved to `trackmine.store.ownership`."""

from trackmine.store.ownership import LEDGER, OwnedFolder

__all__ = ["LEDGER", "OwnedFolder"]
