"""Launch a template as exactly one job, however often the task is retried."""
