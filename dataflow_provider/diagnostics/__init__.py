"""Why a job failed: collect its errors and logs, classify them, and report the cause."""
