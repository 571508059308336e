"""Dataflow's REST API, async, and the one wait loop. Nothing here imports Airflow."""
