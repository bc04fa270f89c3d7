"""Faster R-CNN, which trains and runs in detectron2's own environment."""

DESCRIPTION_FILE = "faster_rcnn.json"  # its `architecture`, `classes`, `sides` and `thresholds`
TENSOR_FILE = "model.safetensors"  # detectron2's state dict
