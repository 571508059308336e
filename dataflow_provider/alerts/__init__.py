"""Turn a failed task or DAG run into an alert that says why it failed."""
