"""Recordings of every kind, as the same frames."""
