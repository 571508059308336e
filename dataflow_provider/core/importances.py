"""The importances of a job's messages, from the least to the greatest."""

PREFIX = "JOB_MESSAGE_"
ALL = tuple(PREFIX + name for name in ("DEBUG", "DETAILED", "BASIC", "WARNING", "ERROR"))
DEBUG, _, BASIC, WARNING, ERROR = ALL
