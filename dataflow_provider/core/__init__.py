"""Facts and decisions about Dataflow jobs. Nothing here does I/O or imports Airflow."""
