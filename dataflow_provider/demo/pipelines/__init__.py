"""Ordinary Apache Beam pipelines. Each is one file, and knows nothing of Airflow or the emulator."""
