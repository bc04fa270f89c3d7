"""The pretrained models, and the only door to an inference engine."""
