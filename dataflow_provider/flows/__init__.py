"""The operations, as straight-line code that runs on a worker. Nothing here imports Airflow.

A flow is a function of a Session and its arguments. A task that defers runs its flow again from the
top when it resumes, and the session then answers each finished wait from memory.
"""
