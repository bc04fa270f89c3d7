"""Faster R-CNN, which trains and runs in detectron2's own environment."""
