"""Finding categories among the unknown tracks."""
