"""Faster R-CNN, which trains and runs in detectron2's own environment."""

DESCRIPTION_FILE = "faster_rcnn.json"  # its `architecture`, `classes` and `sides`
TENSOR_FILE = "model.safetensors"  # detectron2's state dict
