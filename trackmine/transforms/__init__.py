"""One PTransform a file, each around a plain function."""
