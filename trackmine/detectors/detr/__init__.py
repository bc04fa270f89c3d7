"""Detectors of the DETR family, from `transformers`."""
