"""The example DAGs on a real Airflow and the emulator, with real Apache Beam pipelines."""
