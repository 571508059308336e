"""Wait for a job to meet a condition. The same loop runs on a worker and in the triggerer."""
