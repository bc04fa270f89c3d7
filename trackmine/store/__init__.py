"""Reading and writing a run."""
