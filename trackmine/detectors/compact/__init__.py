"""The compact detector: a small dense network, trained from a few named tracks."""

DESCRIPTION_FILE = "compact.json"  # its `backbone`, `classes`, `thresholds` and `pixels`
TENSOR_FILE = "compact.safetensors"
ONNX_FILE = "compact.onnx"
