"""Moved to `trackmine.apart`."""

from trackmine.apart import call_apart

__all__ = ["call_apart"]
