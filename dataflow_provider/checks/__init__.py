"""Check a job's metrics, and estimate its cost."""
