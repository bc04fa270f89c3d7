"""Data sets that other tools load."""
