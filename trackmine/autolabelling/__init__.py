"""Finding classes in all of a run's footage with a detector, and storing them as tracks."""
