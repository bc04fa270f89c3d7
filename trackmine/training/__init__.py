"""From a run's tracks to a detector: what to teach, the job's bundle, the DETR job, and the test of its result."""
