"""Measures against a user's own labels."""
