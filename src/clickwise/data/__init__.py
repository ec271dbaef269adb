"""Files and frames to validated Arrow batches."""
