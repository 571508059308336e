"""What a running task needs from Airflow: its connection, rendered arguments, task state and XComs."""
