"""The PTransforms of the graphs, each around a plain function."""
