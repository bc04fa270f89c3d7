"""The paper's linear trackers, whose running mean is the detector."""
