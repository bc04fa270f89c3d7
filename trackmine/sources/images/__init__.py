"""Image files, and recordings that are one file a frame."""
