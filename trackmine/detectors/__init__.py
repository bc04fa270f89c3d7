"""Detectors of every kind behind one protocol. `registry` lists the kinds."""
