"""The files of a Faster R-CNN model folder."""

DESCRIPTION_FILE = "faster_rcnn.json"  # its `architecture`, `classes` and `sides`
TENSOR_FILE = "model.safetensors"  # detectron2's state dict
